import { keyScope, type Load, type Value } from '../checker/history.ts'
import type { Random } from './random.ts'
import type { Host, Recorder } from './recorder.ts'

/** One cache for each way of using the library. */
export const KINDS = ['plain', 'batched', 'rows', 'reports', 'notes', 'pages', 'filtered', 'logins'] as const
export type Kind = (typeof KINDS)[number]

export const nameOf = (kind: Kind) => `proof:${kind}`

export const ENCRYPTION = {
  idSecret: Buffer.alloc(32, 1).toString('base64'),
  keys: [Buffer.alloc(32, 2).toString('base64')],
}

/** What all instances of a run agree on. Times are milliseconds. */
export interface Plan {
  kinds: Kind[]
  keys: number
  tags: number
  ttl: number
  /** The longest that a load takes, if it does not hang. */
  loadTime: number
  loadTimeout: number
  /** The share of loads that throw. A tenth as many hang, and as many ask not to be stored. */
  failures: number
  /** Limits so small that loads queue and are shed, and L1 evicts. */
  cramped: boolean
  /** Row `n` of the `filtered` cache is inserted at `n` times this. */
  insertEvery: number
}

/** What sets one instance apart. */
export interface Role {
  l1: boolean
  schema: number
}

export const FALLBACK = 'fallback'
const CRAMPED_CONCURRENCY = 2
const JITTER = 0.15
const REFRESH_AHEAD = 0.2

export class SourceError extends Error {
  override name = 'SourceError'
}

export const rowVersionAt = (time: number) => Math.round(time * 1000)

/** The definitions of one instance, whose loaders record themselves. */
export class Catalog {
  readonly definitions = new Map<Kind, any>()
  readonly #host: Host
  readonly #recorder: Recorder
  readonly #random: Random
  readonly #plan: Plan
  readonly #role: Role

  constructor(cache, host: Host, recorder: Recorder, random: Random, plan: Plan, role: Role) {
    this.#host = host
    this.#recorder = recorder
    this.#random = random
    this.#plan = plan
    this.#role = role
    const common = {
      ttl: `${plan.ttl}ms`,
      schemaVersion: role.schema,
      loadTimeout: `${plan.loadTimeout}ms`,
      tags: (value: Value) => [value.tags[0]![0]],
      ...(plan.cramped && { limit: { concurrency: CRAMPED_CONCURRENCY, queue: 2 }, l1: { maxEntries: 2 } }),
      ...(!role.l1 && { l1: false }),
    }
    for (const kind of plan.kinds.filter((each) => each !== 'logins')) {
      this.definitions.set(kind, cache.define({ name: nameOf(kind), ...common, ...this.#optionsOf(kind) }))
    }
  }

  /** The row as it is at the time `born`. Its tag may differ from one moment to the next. */
  valueOf(kind: Kind, key: number, born: number): Value {
    const tag = `t${this.#random.chance(0.8) ? key % this.#plan.tags : this.#random.integer(0, this.#plan.tags - 1)}`
    return { of: keyScope(nameOf(kind), key), schema: this.#role.schema, born, tags: [[tag, born]] }
  }

  #optionsOf(kind: Exclude<Kind, 'logins'>): object {
    const load = async (key: number, context) => (await this.#load(kind, [key], context)).get(key)
    const { insertEvery, loadTime } = this.#plan
    switch (kind) {
      case 'plain':
      case 'pages':
        return { load }
      case 'batched':
        return { loadMany: (keys: number[], context) => this.#load(kind, keys, context), encrypt: true }
      case 'rows':
        return { load, rowVersion: (value: Value) => rowVersionAt(value.born) }
      case 'reports': {
        const softTimeout = `${Math.ceil(loadTime / 2)}ms`
        return { load, kind: 'computed', refreshAhead: REFRESH_AHEAD, softTimeout, fallback: () => FALLBACK }
      }
      case 'notes':
        return {}
      case 'filtered': {
        const keys = async () => {
          const inserted = Math.floor(this.#host.now() / insertEvery) + 1
          await this.#host.sleep(this.#random.scale(1, 100))
          return Array(inserted).keys()
        }
        return { load, filter: { keys, capacity: 100 } }
      }
    }
  }

  async #load(kind: Kind, keys: number[], context): Promise<Map<number, Value | null>> {
    const [plan, random] = [this.#plan, this.#random]
    const common = { type: 'load', by: this.#host.name, cache: nameOf(kind), schema: this.#role.schema } as const
    const loads = keys.map((key) =>
      this.#recorder.begin<Load>({ ...common, key, start: 0, end: 0, tags: [], goodFor: 0 }),
    )
    try {
      const values = new Map<number, Value | null>()
      for (const load of loads) {
        const value = this.valueOf(kind, load.key, load.start)
        if (kind === 'pages') value.tags.push(...(await this.definitions.get('plain').get(load.key)).tags)
        load.tags = value.tags.map(([tag]) => tag)
        values.set(load.key, kind === 'filtered' && load.start < load.key * plan.insertEvery ? null : value)
      }
      if (random.chance(plan.failures / 10)) await this.#host.sleep(plan.loadTimeout * 1.2)
      else if (random.chance(0.8)) await this.#host.sleep(random.scale(plan.loadTime / 50, plan.loadTime))
      if (random.chance(plan.failures)) throw new SourceError('The source failed.')

      if (kind !== 'batched' && random.chance(plan.failures / 10)) {
        context.skipCache()
        loads[0]!.skipped = true
      } else if (!context.signal.aborted && !plan.cramped) {
        for (const load of loads) if (values.get(load.key)) load.goodFor = plan.ttl * (1 - JITTER) * (1 - REFRESH_AHEAD)
      }
      return values
    } finally {
      for (const load of loads) this.#recorder.end(load)
    }
  }
}

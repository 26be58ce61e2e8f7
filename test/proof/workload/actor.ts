import { type Change, EVERYTHING, keyScope, type Read, tagScope } from '../checker/history.ts'
import { type Answer, Calls } from './calls.ts'
import { Catalog, FALLBACK, type Kind, nameOf, type Plan, type Role, rowVersionAt, SourceError } from './catalog.ts'
import { type Login, Logins } from './logins.ts'
import type { Random } from './random.ts'
import { type Host, Recorder } from './recorder.ts'

export const READS = ['get', 'getEntry', 'getMany', 'peek', 'abortedGet', 'warm', 'inspect'] as const
const INVALIDATIONS = [
  'invalidate',
  'invalidateMany',
  'invalidateByName',
  'invalidateTag',
  'clear',
  'clearAll',
] as const
const OTHER_CHANGES = ['expire', 'set', 'write', 'refresh', 'rollback', 'refreshAll', 'refreshTag'] as const
export const CHANGES = [...INVALIDATIONS, ...OTHER_CHANGES]
export type CallName = (typeof READS)[number] | (typeof CHANGES)[number]

const isIn = <Name>(names: readonly Name[], call: unknown): call is Name => names.includes(call as Name)

export const isChange = (call: CallName) => !isIn(READS, call)

/** What a call is about. */
export interface Subject {
  kind: Kind
  key: number
  login?: Login | undefined
}

/** Calls that only some caches take. The others invalidate or read instead. */
const ONLY_FOR: Partial<Record<CallName, (kind: Kind) => boolean>> = {
  set: (kind) => kind === 'rows' || kind === 'notes',
  rollback: (kind) => kind === 'reports',
  refresh: (kind) => kind !== 'notes',
  refreshAll: (kind) => kind !== 'notes',
  warm: (kind) => kind !== 'notes',
}

const AGAIN_MS = 300
/** How late a delayed job may run, and so how long `again` may go on invalidating. */
const JOB_DELAY_MS = 1000
/** How long the key of a `write` that seems to have died stays unstorable, with the time that it takes to notice. */
const DEAD_WRITE_MS = 36_000
/** Less than any two times of a history are apart. */
const JUST_BEFORE = 1e-7

/** One instance's part of the workload: it makes calls through the public API and records them. */
export class Actor {
  readonly recorder: Recorder
  readonly logins: Logins | undefined
  readonly #cache
  readonly #host: Host
  readonly #random: Random
  readonly #plan: Plan
  readonly #calls: Calls
  readonly #catalog: Catalog

  constructor(cache, host: Host, random: Random, plan: Plan, role: Role) {
    this.#cache = cache
    this.#host = host
    this.#random = random
    this.#plan = plan
    this.recorder = new Recorder(host)
    this.#calls = new Calls(host.name, role.schema, this.recorder)
    this.#catalog = new Catalog(cache, host, this.recorder, random, plan, role)
    if (plan.kinds.includes('logins')) this.logins = new Logins(cache, host, this.#calls, random)
  }

  pickSubject(): Subject {
    const kind = this.#random.pick(this.#plan.kinds)
    return { kind, key: this.#pickKey(kind), login: kind === 'logins' ? this.logins!.pick() : undefined }
  }

  /** Never rejects. Resolves to the event, if the call makes one. */
  perform(call: CallName, { kind, key, login }: Subject = this.pickSubject()): Promise<any> {
    if (kind === 'logins') return isChange(call) ? this.logins!.change(login) : this.logins!.check(login)
    if (ONLY_FOR[call]?.(kind) === false) call = call === 'warm' ? 'getEntry' : 'invalidate'
    if (isIn(READS, call)) return this.#read(call, kind, key)
    return isIn(INVALIDATIONS, call) ? this.#invalidate(call, kind, key) : this.#change(call, kind, key)
  }

  #read(call: (typeof READS)[number], kind: Kind, key: number): Promise<Read | undefined> {
    const definition = this.#catalog.definitions.get(kind)
    const keys = call === 'getMany' || call === 'warm' ? this.#withOthers(kind, key) : [key]
    if (call === 'warm') return definition.warm(keys).catch(() => {})
    if (call === 'inspect') return definition.inspect(key).catch(() => {})

    const answerOf = (value, at = key): Answer => {
      if (value != null) return value === FALLBACK ? {} : { value }
      if (kind !== 'filtered' || call === 'peek') return {}
      // "There is no such row" was last true just before its insert.
      const born = at * this.#plan.insertEvery - JUST_BEFORE
      return { value: { of: keyScope(nameOf(kind), at), schema: this.#calls.schema, born, tags: [] } }
    }
    return this.#calls.read(call, nameOf(kind), keys, async () => {
      if (call === 'peek') return [answerOf(definition.peek(key))]
      if (call === 'getMany') return (await definition.getMany(keys)).map((value, at) => answerOf(value, keys[at]))
      if (call !== 'getEntry')
        return [answerOf(await definition.get(key, call === 'get' ? undefined : this.#abortSoon()))]
      const { value, source, version, stale } = await definition.getEntry(key)
      return [{ value: answerOf(value).value, source, version, stale }]
    })
  }

  #invalidate(call: (typeof INVALIDATIONS)[number], kind: Kind, key: number): Promise<Change> {
    const [cache, definition, name] = [this.#cache, this.#catalog.definitions.get(kind), nameOf(kind)]
    const keys = call === 'invalidateMany' ? this.#withOthers(kind, key) : [key]
    const tag = this.#tagOf(key)
    const group = { invalidateTag: tagScope(tag), clear: name, clearAll: EVERYTHING }[call as string]
    const scopes = group === undefined ? keys.map((each) => keyScope(name, each)) : [group]

    return this.#calls.change(call, 'invalidates', scopes, async (change) => {
      const options: Record<string, unknown> = { confirm: this.#random.chance(0.9) }
      const roll = this.#random.next()
      if (roll < 0.05) [options.again, change.lingers] = [`${AGAIN_MS}ms`, AGAIN_MS + JOB_DELAY_MS]
      // A load's tags are not known until it ends, so purging a tag fences every load in flight.
      else if (roll < 0.1) [options.purge, change.unbounded] = [true, call === 'invalidateTag']
      else if (roll < 0.3 && kind === 'rows' && group === undefined) options.minRowVersion = rowVersionAt(change.start)

      if (call === 'invalidate') await definition.invalidate(key, options)
      else if (call === 'invalidateMany') await definition.invalidateMany(keys, options)
      else if (call === 'invalidateByName') await cache.invalidate(name, String(key), options)
      else if (call === 'invalidateTag') await cache.invalidateTag(tag, options)
      else await (call === 'clear' ? definition.clear(options) : cache.clearAll(options))
      return options.confirm
    })
  }

  #change(call: (typeof OTHER_CHANGES)[number], kind: Kind, key: number): Promise<Change> {
    const [calls, definition, name] = [this.#calls, this.#catalog.definitions.get(kind), nameOf(kind)]
    const own = [keyScope(name, key)]
    if (call === 'refreshAll') return calls.change(call, 'replaces', [name], () => definition.refreshAll())
    if (call === 'write')
      return calls.change(call, 'invalidates', own, (change) => this.#write(definition, key, change))
    if (call === 'refreshTag') {
      return calls.change(call, 'replaces', [tagScope(this.#tagOf(key))], (change) => {
        // It loads whatever had the tag, which the new value need not have.
        change.unbounded = true
        return this.#cache.refreshTag(this.#tagOf(key))
      })
    }
    const effect = call === 'expire' ? 'expires' : call === 'rollback' ? 'restores' : 'replaces'
    return calls.change(call, effect, own, async (change) => {
      const options = { confirm: this.#random.chance(0.9) }
      if (call === 'set') {
        const value = this.#catalog.valueOf(kind, key, change.cutoff)
        await definition.set(key, kind === 'notes' ? { ...value, put: true } : value, options)
      } else change.version = (await definition[call](key, options))?.version
      return options.confirm
    })
  }

  #write(definition, key: number, change: Change): Promise<void> {
    change.lingersAfterFault = DEAD_WRITE_MS
    return definition.write(key, async () => {
      await this.#host.sleep(this.#random.scale(0.5, this.#plan.loadTime))
      change.cutoff = this.#host.now()
      if (this.#random.chance(this.#plan.failures)) throw new SourceError('The reply to the commit was lost.')
    })
  }

  /** The keys of the `filtered` cache are the rows that were just inserted, or are about to be. */
  #pickKey(kind: Kind): number {
    const { keys, insertEvery } = this.#plan
    if (kind !== 'filtered') return Math.floor(this.#random.next() ** 2 * keys)
    return Math.max(Math.floor(this.#host.now() / insertEvery) + this.#random.integer(-2, 1), 0)
  }

  #withOthers(kind: Kind, key: number): number[] {
    return [key, this.#pickKey(kind), this.#pickKey(kind)]
  }

  #tagOf(key: number): string {
    return `t${key % this.#plan.tags}`
  }

  #abortSoon(): { signal: AbortSignal } {
    const abort = new AbortController()
    void this.#host.sleep(this.#random.scale(0.1, this.#plan.loadTime)).then(() => abort.abort())
    return { signal: abort.signal }
  }
}

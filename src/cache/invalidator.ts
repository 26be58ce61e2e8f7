import { IdSchemeError, InputError, messageOf, NotConfirmedError, StoreError } from '../base/errors.ts'
import type { Notice } from '../coherence/announcer.ts'
import { ALL_CACHES, tagMark, touchMark } from '../coherence/marks.ts'
import { parseDuration } from '../values/duration.ts'
import { keyId } from '../values/keys.ts'
import { checkChange, type Change } from './changes.ts'
import { copyKey } from '../values/key-shape.ts'
import { raiseFloor } from './floors.ts'
import type { Naming } from './naming.ts'
import { formatRowVersion } from './row-version.ts'
import type { Runtime } from './runtime.ts'
import type { InvalidateOptions } from './types.ts'

export const INVALIDATE_OPTIONS = ['confirm', 'again', 'minRowVersion', 'purge', 'meta']
/** Keys in flight at once, so that a huge list neither fills the memory nor starves the L1 lease. */
const WINDOW = 2000

/** What to invalidate: some keys, some tags, or a whole cache (or `ALL_CACHES`). */
export type Target = { cache: string; keys: readonly unknown[] } | { tags: readonly string[] } | { cache: string }

export interface Extras {
  again?: number
  floor?: string
}

/** What stays undone if it fails, while the invalidation itself goes ahead. */
interface Delivery {
  position: number
  failure: unknown
}

/** The notices that drop one entry from every L1 and, with `remove`, from L2. */
export function noticesFor(runtime: Runtime, naming: Naming, key: unknown, id: string, remove: boolean): Notice[] {
  const redisKey = naming.redisKey(id)
  const notice: Notice = { remove: remove ? redisKey : undefined, drop: [naming.name, id] }
  if (naming.oldKey === undefined && !naming.fleetAdopts) return [notice]
  // The mark outlasts an old value that the old code writes back. Once marks are trimmed, nothing is adopted anyway.
  const mark = runtime.view.marks.floor === 0 ? touchMark(redisKey) : undefined
  return [{ remove: naming.oldKeyOf(key), mark }, notice]
}

export function notConfirmed(cause: unknown): NotConfirmedError {
  const message = `The change is not confirmed, and is retried as an invalidation: ${messageOf(cause)}`
  return new NotConfirmedError(message, { cause })
}

export function notRecorded(cause: unknown): NotConfirmedError {
  const message = `It is invalidated, but again or minRowVersion could not be recorded: ${messageOf(cause)}`
  return new NotConfirmedError(message, { cause })
}

/** Invalidation of keys, tags and caches: remove from L2, append to the log, wait for the members. */
export class Invalidator {
  readonly #runtime: Runtime

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** The public calls. */
  async run(action: Change['action'], target: Target, options: InvalidateOptions | undefined): Promise<void> {
    const runtime = this.#runtime
    checkChange(options, INVALIDATE_OPTIONS, action)
    const extras = this.extrasOf(target, options)
    const change: Change = { action, meta: options?.meta }
    if ('tags' in target) change.tags = target.tags
    else change.cache = target.cache
    if ('keys' in target) {
      for (const key of target.keys) keyId(key)
      change.count = target.keys.length
      target = { cache: target.cache, keys: target.keys.map(copyKey) }
    }
    await runtime.changes.run(change, async () => {
      const position = await this.invalidate(target, extras, options?.confirm !== false, change)
      // Keys without ids were delivered as a clear.
      if ('keys' in target && (change.ids !== undefined || change.count === 0)) return
      if (options?.purge) await runtime.sweeper.purge(target, position)
      else runtime.sweeper.enqueue(target)
    })
  }

  extrasOf(target: Target, options: InvalidateOptions | undefined): Extras {
    const extras: Extras = {}
    if (options?.again !== undefined) extras.again = parseDuration(options.again, 'again')
    if (options?.minRowVersion === undefined) return extras
    const space = 'keys' in target ? this.#runtime.spaces.get(target.cache) : undefined
    if (!('keys' in target) || (space !== undefined && space.settings.rowVersion === undefined)) {
      throw new InputError('minRowVersion is for keys of a cache with a rowVersion, such as (row) => row.version.')
    }
    return { ...extras, floor: formatRowVersion(options.minRowVersion, 'minRowVersion') }
  }

  /** Delivers, or leaves it to the backlog and rejects. Resolves to the position of the last record. */
  invalidate(target: Target, extras: Extras, confirm: boolean, change?: Change): Promise<number> {
    const delivery = this.#inTurn(target, () => this.deliver(target, extras, confirm, change)).then(
      ({ position, failure }) => {
        if (failure === undefined) return position
        throw notRecorded(failure)
      },
      (error: unknown) => {
        throw this.owe(target, extras, error)
      },
    )
    return this.#runtime.changes.track(delivery)
  }

  /** Leaves a change that the store failed to the backlog. Returns the error for its caller. */
  owe(target: Target, extras: Extras, error: unknown): unknown {
    if (!(error instanceof StoreError)) return error
    this.#runtime.backlog.add(target, extras)
    return notConfirmed(error)
  }

  async deliver(target: Target, extras: Extras, confirm: boolean, change?: Change): Promise<Delivery> {
    if ('tags' in target) {
      const marks = target.tags.map((tag) => [{ mark: tagMark(tag) }])
      return this.#send(marks, extras, confirm)
    }
    const { cache } = target
    const naming = 'keys' in target && cache !== ALL_CACHES ? await this.#namingOf(cache) : undefined
    // With no naming, nobody has stored an entry in this epoch, and a plain id might be one that must stay secret.
    if (naming === undefined || !('keys' in target)) {
      const sent = await this.#send([[{ clear: [cache, null] }]], extras, confirm)
      if (extras.floor !== undefined) sent.failure ??= new StoreError(`No running instance has defined '${cache}'.`)
      return sent
    }

    const { keys } = target
    const delivery: Delivery = { position: 0, failure: undefined }
    for (let start = 0; start < keys.length; start += WINDOW) {
      const some = keys.length > WINDOW ? keys.slice(start, start + WINDOW) : keys
      const ids = some.map((key) => naming.idOf(key))
      if (change !== undefined) change.ids ??= ids
      const { floor } = extras
      if (floor !== undefined) {
        const raising = ids.map((id) => raiseFloor(this.#runtime.records, cache, id, floor))
        await Promise.all(raising).catch((error: unknown) => (delivery.failure = error))
      }
      const groups = some.map((key, index) => noticesFor(this.#runtime, naming, key, ids[index]!, true))
      // Acknowledgements are cumulative, so the last window's cover all.
      const sent = await this.#send(groups, extras, confirm && start + WINDOW >= keys.length)
      delivery.position = sent.position
      delivery.failure ??= sent.failure
    }
    return delivery
  }

  /** Announces groups of notices. All but the last of a group go first: on Cluster a batch is not one step. */
  async announce(groups: readonly (readonly Notice[])[], confirm: boolean): Promise<number> {
    const { announcer, view, membership } = this.#runtime
    if (groups.some((group) => group.length > 1)) {
      await Promise.all(groups.flatMap((group) => group.slice(0, -1).map((first) => announcer.announce(first, false))))
    }
    const appended = await Promise.all(groups.map((group) => announcer.announce(group.at(-1)!, confirm)))
    if (view.member === undefined) {
      for (const { drop, clear } of groups.flat()) {
        if (drop !== undefined) membership.forget(...drop)
        if (clear?.[1] === null) membership.forgetAll(clear[0])
      }
    }
    return appended.at(-1)?.position ?? 0
  }

  /** Without a loader a value cannot be got back, so an invalidation keeps its place among the calls of `set`. */
  #inTurn(target: Target, task: () => Promise<Delivery>): Promise<Delivery> {
    if (!('keys' in target)) return task()
    const space = this.#runtime.spaces.get(target.cache)
    if (space === undefined || space.loads) return task()
    const ids = target.keys.map((key) => space.idOf(key))
    return space.switcher.turns.take(ids, task)
  }

  async #send(groups: Notice[][], { again }: Extras, confirm: boolean): Promise<Delivery> {
    let failure: unknown
    if (again !== undefined) await this.#runtime.jobs.repeat(groups, again).catch((error: unknown) => (failure = error))
    return { position: await this.announce(groups, confirm), failure }
  }

  async #namingOf(cache: string): Promise<Naming | undefined> {
    const space = this.#runtime.spaces.get(cache)
    if (space !== undefined) return space.agree()?.then(() => space) ?? space
    const naming = await this.#runtime.schemes.lookUp(cache)
    if (naming instanceof IdSchemeError) throw naming
    return naming
  }
}

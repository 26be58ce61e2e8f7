import { ignore } from '../base/async.ts'
import { StoreError } from '../base/errors.ts'
import { ALL_CACHES } from '../coherence/marks.ts'
import { keyId } from '../values/keys.ts'
import { notRecorded, type Extras, type Target } from './invalidator.ts'
import { isLower } from './row-version.ts'
import type { Runtime } from './runtime.ts'
import type { Undelivered } from './types.ts'

const BACKLOG_LIMIT = 10_000

/** One key, one tag or one cache. */
interface Debt {
  target: Target
  extras: Extras
}

const cacheOf = (target: Target): string => ('tags' in target ? ALL_CACHES : target.cache)

/** Invalidations that failed, retried until they pass. While there are any, this instance trusts neither level. */
export class Backlog {
  readonly #runtime: Runtime
  readonly #debts = new Map<string, Debt>()
  #flushing: Promise<void> | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  get size(): number {
    return this.#debts.size
  }

  add(target: Target, extras: Extras): void {
    const { view, membership } = this.#runtime
    view.suspend(true)
    const cache = cacheOf(target)
    if ('keys' in target && target.keys.length <= BACKLOG_LIMIT) {
      for (const key of target.keys) {
        this.#owe(`key ${cache} ${keyId(key)}`, { cache, keys: [key] }, extras)
        const space = this.#runtime.spaces.get(cache)
        space?.forget(space.idOf(key))
      }
    } else {
      if ('tags' in target) for (const tag of target.tags) this.#owe(`tag ${tag}`, { tags: [tag] }, extras)
      else this.#owe(`cache ${cache}`, { cache }, extras)
      membership.forgetAll(cache)
    }
    if (this.size > BACKLOG_LIMIT) this.#collapse()
  }

  /** One try at everything that is owed. */
  flush(): Promise<void> {
    return (this.#flushing ??= this.#flush().finally(() => (this.#flushing = undefined)))
  }

  undelivered(): Undelivered {
    const undelivered: Undelivered = { keys: [], tags: [], caches: [] }
    for (const { target } of this.#debts.values()) {
      if ('tags' in target) undelivered.tags.push(...target.tags)
      else if ('keys' in target) undelivered.keys.push({ cache: target.cache, key: target.keys[0] })
      else undelivered.caches.push(target.cache)
    }
    return undelivered
  }

  #owe(name: string, target: Target, extras: Extras): void {
    const owed = this.#debts.get(name)?.extras
    const merged = { ...owed, ...extras }
    if (owed?.floor !== undefined && isLower(merged.floor!, owed.floor)) merged.floor = owed.floor
    this.#debts.set(name, { target, extras: merged })
  }

  /** Keys become a clear of their cache. Tags span caches, so too many of them become a clear of all. */
  #collapse(): void {
    const debts = [...this.#debts]
    const tags = debts.filter(([, { target }]) => 'tags' in target).length
    for (const [name, { target, extras }] of debts) {
      if ('tags' in target && tags < BACKLOG_LIMIT / 2) continue
      this.#debts.delete(name)
      const cache = cacheOf(target)
      this.#owe(`cache ${cache}`, { cache }, extras.again === undefined ? {} : { again: extras.again })
    }
  }

  async #flush(): Promise<void> {
    const { invalidator, view, events, up } = this.#runtime
    if (!up || this.size === 0) return
    const retries = [...this.#debts].map(async ([name, debt]) => {
      try {
        const { failure } = await invalidator.deliver(debt.target, debt.extras, true)
        if (failure !== undefined) events.report(notRecorded(failure))
      } catch (error) {
        if (error instanceof StoreError) return
        events.report(error)
      }
      // A debt for the same key that came meanwhile is for a later write.
      if (this.#debts.get(name) === debt) this.#debts.delete(name)
    })
    await Promise.all(retries)
    if (this.size > 0) return
    view.suspend(false)
    await view.sync().catch(ignore)
  }
}

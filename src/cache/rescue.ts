import { ClosedError, CycleError, IdSchemeError, InputError, LoadTimeoutError } from '../base/errors.ts'
import { Timeouts } from '../base/timeouts.ts'
import { NO_TAGS } from './entry.ts'
import type { Waiter } from './flight.ts'
import type { Found, Item } from './item.ts'
import { copyKey } from '../values/key-shape.ts'
import type { Space } from './space.ts'

/** Faults of the program, which a stale value would only hide. */
const NEVER_RESCUED = [InputError, CycleError, IdSchemeError, ClosedError]

/** `staleIfError` and `fallback`: what a caller gets when its load fails, is shed, or outlasts `softTimeout`. */
export class Rescue {
  readonly timeouts: Timeouts
  readonly #space: Space

  constructor(space: Space) {
    this.#space = space
    this.timeouts = new Timeouts(space.runtime.clock, space.settings.softTimeout, true)
  }

  guard(givenKey: unknown, id: string, waiter: Waiter): Waiter {
    const { caller } = waiter
    const { name, softTimeout } = this.#space.settings
    const key = copyKey(givenKey)
    let settled = false
    const settle = (): boolean => {
      this.timeouts.stop(timeout)
      return !settled && (settled = true)
    }
    const resolve = (found: Found): void => void (settle() && waiter.resolve(found))
    const reject = (error: unknown): void => void (settle() && waiter.reject(error))
    const attempt = (error: unknown, failed: boolean): void => {
      const finding = caller.context.runInAsyncScope(() => this.#alternative(key, id, error))
      finding.then((found) => (found ? resolve(found) : failed && reject(error)), reject)
    }
    const tire = (): void =>
      attempt(new LoadTimeoutError(`The loader of '${name}' passed its softTimeout of ${softTimeout} ms.`), false)
    const fail = (error: unknown): void => {
      this.timeouts.stop(timeout)
      if (settled) return
      if (NEVER_RESCUED.some((type) => error instanceof type)) reject(error)
      else attempt(error, true)
    }
    const timeout = this.timeouts.start(tire)
    return { caller, resolve, reject: fail }
  }

  async #alternative(key: unknown, id: string, error: unknown): Promise<Found | undefined> {
    const { settings, contents } = this.#space
    const kept = settings.staleIfError > 0 ? await this.#kept(key, id) : undefined
    if (kept !== undefined || settings.fallback === undefined) return kept
    const value: unknown = await settings.fallback(key, error)
    const item = contents.itemOf(id, contents.encode(value), { asOf: Infinity, tags: NO_TAGS })
    return { item, source: 'fallback', stale: false }
  }

  /** Looks anew, since what the miss saw may have been invalidated before this caller began. */
  async #kept(key: unknown, id: string): Promise<Found | undefined> {
    const space = this.#space
    const { clock, view } = space.runtime
    const offer = (item: Item | undefined, source: 'l1' | 'l2'): Found | undefined => {
      const overdue = clock.now() - (item?.expiresAt ?? -Infinity)
      return item && overdue < space.settings.staleIfError ? { item, source, stale: overdue >= 0 } : undefined
    }
    const local = offer(space.reader.held(key, id, clock.now()), 'l1')
    if (local !== undefined || view.suspended || space.settings.local) return local
    const slot = await space.entries.read(space.redisKey(id)).catch(() => undefined)
    const section = space.liveIn(slot?.entry)
    if (section === undefined || section.keep === 0 || space.held(slot!.cell.key)) return undefined
    const found = offer(space.contents.unpack(id, section, clock.now()), 'l2')
    if (found !== undefined) space.flights.servedPastL1(found.item)
    return found
  }
}

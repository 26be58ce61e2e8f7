import { abortable } from '../base/async.ts'
import { copyKey } from '../values/key-shape.ts'
import { checkFunction, checkOptions, checkSignal, listOfKeys } from '../values/options.ts'
import { Caller, type Waiter } from './flight.ts'
import { Item, type Found } from './item.ts'
import { currentScope, type Scope } from './scope.ts'
import { LOAD_BATCH } from './source.ts'
import type { Space } from './space.ts'
import type { Entry, GetOptions, Load } from './types.ts'

const GET_OPTIONS = ['load', 'signal']

export const valueOf = ({ item }: Found): unknown => item.take()

export const entryOf = ({ item, source, stale }: Found): Entry<unknown> => ({
  value: item.take(),
  version: item.version,
  source,
  stale,
})

/** The end of a read: counts it, tells its scope, and hands the caller its result. */
class Answer implements Waiter {
  readonly caller: Caller
  readonly #space: Space
  readonly #shape: (found: Found) => unknown
  readonly #resolve: (result: unknown) => void
  readonly #reject: (error: unknown) => void

  constructor(
    space: Space,
    caller: Caller,
    shape: (found: Found) => unknown,
    resolve: (result: unknown) => void,
    reject: (error: unknown) => void,
  ) {
    this.caller = caller
    this.#space = space
    this.#shape = shape
    this.#resolve = resolve
    this.#reject = reject
    caller.scope?.waiting?.(1)
  }

  resolve(found: Found): void {
    this.caller.scope?.waiting?.(-1)
    try {
      this.#resolve(this.#shape(served(this.#space, found, this.caller.scope)))
    } catch (error) {
      this.#reject(error)
    }
  }

  reject(error: unknown): void {
    this.#space.stats.misses++
    this.caller.scope?.waiting?.(-1)
    this.caller.scope?.failed?.(this.#space)
    this.#reject(error)
  }
}

function served(space: Space, found: Found, scope: Scope | undefined): Found {
  const { stats } = space
  if (found.source === 'l2') stats.l2Hits++
  else if (found.source === 'l1') stats.l1Hits++
  else if (found.source === 'filter') stats.filtered++
  else stats.misses++
  if (found.source === 'fallback') stats.fallbacks++
  if (found.stale) stats.stale++
  scope?.note(space, found)
  return found
}

/** The read calls: from this process if P1 allows it, and through a flight otherwise. */
export class Reader {
  readonly #space: Space

  constructor(space: Space) {
    this.#space = space
  }

  get(key: unknown, options: GetOptions<any, unknown> | undefined, shape: (found: Found) => unknown): Promise<unknown> {
    const space = this.#space
    const signal = options?.signal
    const result = new Promise((resolve, reject) => {
      space.runtime.checkOpen()
      if (options !== undefined) this.#check(options)
      const id = this.#idOf(key)
      const found = this.#local(key, id, options?.load)
      if (found !== undefined) resolve(shape(served(space, found, currentScope())))
      else this.#board(key, id, new Answer(space, new Caller(space, options?.load, false), shape, resolve, reject))
    })
    if (!(signal instanceof AbortSignal)) return result
    return abortable(result, signal).catch((error: unknown) => {
      currentScope()?.failed?.(space)
      throw error
    })
  }

  /** Keeps at most `LOAD_BATCH` keys in flight, and so is shed only if the queue is full when it begins. */
  getMany(given: Iterable<unknown>): Promise<unknown[]> {
    const space = this.#space
    return new Promise((resolve, reject) => {
      space.runtime.checkOpen()
      const asked = listOfKeys(given, 'getMany')
      const ids = asked.map((key) => this.#idOf(key))
      const keys = asked.length > LOAD_BATCH ? asked.map(copyKey) : asked
      const values: unknown[] = keys.map(() => undefined)
      const scope = currentScope()
      let caller: Caller | undefined
      let next = 0
      let open = 0
      const advance = (): void => {
        open++
        for (; next < keys.length && open <= LOAD_BATCH; next++) {
          const index = next
          const found = this.#local(keys[index], ids[index]!, undefined)
          if (found !== undefined) {
            values[index] = valueOf(served(space, found, scope))
            continue
          }
          open++
          const fill = (value: unknown): void => {
            values[index] = value
            if (--open === 0) advance()
          }
          caller ??= new Caller(space, undefined, !space.limiter.full)
          this.#board(keys[index], ids[index]!, new Answer(space, caller, valueOf, fill, reject))
        }
        if (--open > 0) return
        if (next < keys.length) advance()
        else resolve(values)
      }
      advance()
    })
  }

  peek(key: unknown): unknown {
    const space = this.#space
    const now = space.runtime.clock.now()
    const item = this.held(key, this.#idOf(key), now)
    const found = item && this.#servable(item, now)
    return found && valueOf(served(space, found, currentScope()))
  }

  /** The item in L1, if nothing has invalidated it and P1 or `offlineGrace` lets it be served. It may have expired. */
  held(key: unknown, id: string, now: number): Item | undefined {
    const { l1, runtime, settings, name } = this.#space
    const item = l1?.get(id)
    if (item === undefined) return undefined
    const { view } = runtime
    if (now >= item.heldUntil || (item.revision !== view.marks.revision && view.marks.voids(name, item))) {
      l1!.delete(id)
      return undefined
    }
    item.revision = view.marks.revision
    const graced = settings.offlineGrace > 0 && !runtime.up && now < view.leasedUntil + settings.offlineGrace
    if (now >= view.trustedUntil && !graced) return undefined
    item.uses++
    l1!.alias(item, key)
    return item
  }

  #servable(item: Item, now: number): Found | undefined {
    const { settings, runtime } = this.#space
    if (now >= item.expiresAt + settings.staleWhileRevalidate) return undefined
    return { item, source: 'l1', stale: now >= item.expiresAt || now >= runtime.view.trustedUntil }
  }

  #local(key: unknown, id: string, load: Load<any, unknown> | undefined): Found | undefined {
    const { l1, filter, runtime, flights } = this.#space
    if (l1?.get(id) !== undefined) {
      const now = runtime.clock.now()
      const item = this.held(key, id, now)
      const found = item && this.#servable(item, now)
      if (found !== undefined) {
        if (now >= found.item.quietUntil) flights.revalidate(key, id, load)
        return found
      }
    }
    return filter?.excludes(id) ? { item: new Item(id, undefined), source: 'filter', stale: false } : undefined
  }

  #board(key: unknown, id: string, waiter: Waiter): void {
    const { flights, rescue } = this.#space
    flights.board(key, id, rescue === undefined ? waiter : rescue.guard(key, id, waiter))
  }

  #idOf(key: unknown): string {
    const space = this.#space
    return (space.keyring && space.l1?.find(key)?.id) ?? space.idOf(key)
  }

  #check(options: GetOptions<unknown, unknown>): void {
    checkOptions(options, GET_OPTIONS, 'get')
    checkFunction(options.load, 'The load of get', '(id) => db.findUser(id)')
    checkSignal(options.signal)
    options.signal?.throwIfAborted()
  }
}

import { ChurnMap } from '../base/churn-map.ts'
import { copyKey, hashKey, isSameKey } from '../values/key-shape.ts'
import type { Item } from './item.ts'

/** The cap on L1 bytes over all caches of an instance. */
export class Budget {
  used = 0
  limit: number
  readonly tables = new Set<L1>()

  constructor(limit: number) {
    this.limit = limit
  }

  /** Evicts from whichever cache holds the most. */
  enforce(): void {
    while (this.used > this.limit)
      this.tables
        .values()
        .reduce((a, b) => (b.bytes > a.bytes ? b : a))
        .evict()
  }
}

/** A first-in, first-out list through the items' own links. */
class Queue {
  oldest: Item | undefined
  size = 0
  #newest: Item | undefined

  push(item: Item): void {
    item.older = this.#newest
    if (this.#newest === undefined) this.oldest = item
    else this.#newest.newer = item
    this.#newest = item
    this.size++
  }

  remove(item: Item): void {
    const { older, newer } = item
    if (older === undefined) this.oldest = newer
    else older.newer = newer
    if (newer === undefined) this.#newest = older
    else newer.older = older
    item.older = item.newer = undefined
    this.size--
  }
}

type Removal = 'delete' | 'vacate'

const PROBATION_SHARE = 0.1
const MOST_USES = 3

/**
 * The in-process table of one cache, evicted by S3-FIFO: a new item waits in a short queue and enters the main one only
 * if it is read again, so a scan cannot flush the hot keys. A hit only counts a use; it moves nothing.
 */
export class L1 {
  bytes = 0
  evictions = 0
  readonly #byId = new ChurnMap<string, Item>()
  /** Items by the key that last found them, which spares a hit the making of the id. An object goes by its hash. */
  readonly #byKey = new ChurnMap<unknown, Item>()
  readonly #byHash = new ChurnMap<number, Item>()
  readonly #maxEntries: number
  readonly #maxBytes: number
  readonly #budget: Budget
  #probation = new Queue()
  #main = new Queue()
  /** Ids that left lately, in two generations. One that comes back goes straight to the main queue. */
  #ghosts = new Set<string>()
  #olderGhosts = new Set<string>()

  constructor(maxEntries: number, maxBytes: number, budget: Budget) {
    this.#maxEntries = maxEntries
    this.#maxBytes = maxBytes
    this.#budget = budget
    budget.tables.add(this)
  }

  get size(): number {
    return this.#probation.size + this.#main.size
  }

  get(id: string): Item | undefined {
    return this.#byId.map.get(id)
  }

  /** The item that `alias` has tied to this key, which need not be a valid one. */
  find(key: unknown): Item | undefined {
    if (typeof key !== 'object') return this.#byKey.map.get(key)
    const item = this.#byHash.map.get(hashKey(key))
    return item !== undefined && isSameKey(item.alias, key) ? item : undefined
  }

  alias(item: Item, key: unknown): void {
    if (item.alias === key || (typeof key === 'object' && this.find(key) === item)) return
    this.#unalias(item, 'vacate')
    item.alias = copyKey(key)
    if (typeof key === 'object') this.#byHash.set(hashKey(key), item)
    else this.#byKey.set(key, item)
  }

  put(item: Item, key: unknown): void {
    this.delete(item.id)
    if (item.bytes > this.#maxBytes) return
    while (this.size >= this.#maxEntries || this.bytes + item.bytes > this.#maxBytes) this.evict()
    item.inMain = this.#ghosts.has(item.id) || this.#olderGhosts.has(item.id)
    this.#queueOf(item).push(item)
    this.#byId.set(item.id, item)
    if (typeof key !== 'object') this.alias(item, key)
    this.#count(item.bytes)
    this.#budget.enforce()
  }

  delete(id: string): void {
    const item = this.get(id)
    if (item === undefined) return
    this.#remove(item, 'vacate')
    if (item.inMain) this.#haunt(id)
  }

  clear(): void {
    this.#byId.clear()
    this.#byKey.clear()
    this.#byHash.clear()
    this.#probation = new Queue()
    this.#main = new Queue()
    this.#count(-this.bytes)
  }

  /** Removes one item. The table must not be empty. */
  evict(): void {
    for (;;) {
      const queue = this.#probation.size > this.size * PROBATION_SHARE ? this.#probation : this.#main
      const item = queue.oldest!
      if (item.uses === 0) {
        this.#remove(item, 'delete')
        if (!item.inMain) this.#haunt(item.id)
        this.evictions++
        return
      }
      queue.remove(item)
      item.uses = item.inMain ? Math.min(item.uses, MOST_USES) - 1 : 0
      item.inMain = true
      this.#main.push(item)
    }
  }

  #queueOf(item: Item): Queue {
    return item.inMain ? this.#main : this.#probation
  }

  #remove(item: Item, how: Removal): void {
    this.#queueOf(item).remove(item)
    this.#byId[how](item.id)
    this.#unalias(item, how)
    this.#count(-item.bytes)
  }

  #unalias({ alias }: Item, how: Removal): void {
    if (typeof alias === 'object') this.#byHash[how](hashKey(alias))
    else if (alias !== undefined) this.#byKey[how](alias)
  }

  #haunt(id: string): void {
    if (this.#ghosts.size > this.size / 2) {
      this.#olderGhosts = this.#ghosts
      this.#ghosts = new Set()
    }
    this.#ghosts.add(id)
  }

  #count(bytes: number): void {
    this.bytes += bytes
    this.#budget.used += bytes
  }
}

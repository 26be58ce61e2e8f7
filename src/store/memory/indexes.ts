import { INDEX_LIMIT, type Listing, type Page } from '../port.ts'
import type { Keyspace } from './keyspace.ts'
import { patrol, Walks } from './walks.ts'

/** About what the heap spends on a listing besides its text. */
const LISTING_OVERHEAD = 60
/** Listings checked for expiry with each new one. More than one, so that an index shrinks faster than it grows. */
const CHECKS_PER_LISTING = 4
/** Finding those that expire first takes a sort, so a full index forgets this many at once. */
const FORGET_AT_ONCE = INDEX_LIMIT / 100

interface Index {
  listings: Map<string, number>
  expires: number
  bytes: number
}

/** The indexes of one server. Each is a key of the keyspace, so it expires and is evicted like any other. */
export class Indexes {
  readonly #keyspace: Keyspace
  readonly #time: () => number
  readonly #walks = new Walks()

  constructor(keyspace: Keyspace, time: () => number) {
    this.#keyspace = keyspace
    this.#time = time
  }

  list(listings: readonly Listing[]): void {
    const now = this.#time()
    for (const { index: name, key, ttl } of listings) {
      const index = this.#find(name, now) ?? { listings: new Map<string, number>(), expires: now, bytes: 0 }
      patrol(index.listings, CHECKS_PER_LISTING, (listed, expires) => {
        if (expires <= now) drop(index, listed)
      })
      add(index, key, now + ttl)
      if (index.listings.size > INDEX_LIMIT) forgetSoonest(index)
      this.#save(name, index)
    }
  }

  listed(name: string, cursor: string): Page {
    const index = this.#find(name, this.#time())
    return index ? this.#walks.step(index.listings, cursor, () => true) : { keys: [], cursor: '' }
  }

  unlist(name: string, keys: readonly string[]): void {
    const index = this.#find(name, this.#time())
    if (!index) return
    for (const key of keys) drop(index, key)
    this.#save(name, index)
  }

  #find(name: string, now: number): Index | undefined {
    const slot = this.#keyspace.find(name, now)
    if (!slot || typeof slot.held === 'string') return undefined
    return { listings: slot.held, expires: slot.expires, bytes: this.#keyspace.heldBytes(name, slot) }
  }

  #save(name: string, { listings, expires, bytes }: Index): void {
    if (listings.size === 0) this.#keyspace.remove(name)
    else this.#keyspace.put(name, listings, expires, bytes)
  }
}

function add(index: Index, key: string, expires: number): void {
  const before = index.listings.get(key)
  if (before === undefined) index.bytes += key.length + LISTING_OVERHEAD
  index.listings.set(key, Math.max(expires, before ?? expires))
  index.expires = Math.max(index.expires, expires)
}

function drop(index: Index, key: string): void {
  if (index.listings.delete(key)) index.bytes -= key.length + LISTING_OVERHEAD
}

function forgetSoonest(index: Index): void {
  const latestToGo = Float64Array.from(index.listings.values()).sort()[FORGET_AT_ONCE - 1]!
  const soonest = index.listings.entries().filter(([, expires]) => expires <= latestToGo)
  for (const [key] of soonest.take(FORGET_AT_ONCE)) drop(index, key)
}

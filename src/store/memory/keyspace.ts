import { stampOf, type Page, type Swap, type Swapped } from '../port.ts'
import { patrol, Walks } from './walks.ts'

/** What a key holds: a string, or an index (listed key → the time at which that listing expires). */
export type Held = string | Map<string, number>

export interface Slot {
  held: Held
  expires: number
  bytes: number
  /** Read since eviction last passed by, which spares it once. */
  used: boolean
}

/** Plain data: `structuredClone` takes a snapshot of it. */
export interface KeyspaceState {
  slots: Map<string, Slot>
  bytes: number
}

const DEFAULT_MAX_BYTES = 256 * 2 ** 20
/** About what the heap spends on a key besides its text. */
const SLOT_OVERHEAD = 150
/** Eviction frees a little more than it must, so that it does not run on every write. */
const EVICT_TO = 0.95
const SWEEP_WORK = 10_000

/** The keys of one server: each expires, and those not read lately are evicted past a byte cap. */
export class Keyspace {
  state: KeyspaceState = { slots: new Map(), bytes: 0 }
  readonly #time: () => number
  readonly #maxBytes: number
  readonly #walks = new Walks()

  constructor(time: () => number, maxBytes: number = DEFAULT_MAX_BYTES) {
    this.#time = time
    this.#maxBytes = maxBytes
  }

  read(keys: readonly string[]): (string | null)[] {
    const now = this.#time()
    return keys.map((key) => textOf(this.find(key, now)))
  }

  swap(swaps: readonly Swap[]): Pick<Swapped, 'values' | 'done' | 'garbage'> {
    const now = this.#time()
    const values: (string | null)[] = []
    const garbage: number[] = []
    const done = swaps.map(({ key, expect, value, ttl }, index) => {
      const slot = this.find(key, now)
      const current = textOf(slot)
      const matches = stampOf(current) === expect
      values.push(matches ? null : current)
      if (!matches) return false
      if (slot && expect === '') garbage.push(index)
      if (value === null) this.remove(key)
      else this.put(key, value, now + ttl, Buffer.byteLength(value))
      return true
    })
    return { values, done, garbage }
  }

  scan(start: string, cursor: string): Page {
    const now = this.#time()
    const { slots } = this.state
    return this.#walks.step(slots, cursor, (key) => key.startsWith(start) && (slots.get(key)?.expires ?? now) > now)
  }

  /** The key's slot, unless it has expired. */
  find(key: string, now: number): Slot | undefined {
    const slot = this.state.slots.get(key)
    if (slot === undefined) return undefined
    if (slot.expires <= now) return void this.remove(key)
    slot.used = true
    return slot
  }

  put(key: string, held: Held, expires: number, heldBytes: number): void {
    const { state } = this
    const bytes = heldBytes + key.length + SLOT_OVERHEAD
    const replaced = state.slots.get(key)
    state.bytes += bytes - (replaced?.bytes ?? 0)
    state.slots.set(key, { held, expires, bytes, used: replaced !== undefined })
    if (state.bytes > this.#maxBytes) this.#evict()
  }

  /** The size that `put` was given for the key's slot. */
  heldBytes(key: string, slot: Slot): number {
    return slot.bytes - key.length - SLOT_OVERHEAD
  }

  remove(key: string): void {
    this.state.bytes -= this.state.slots.get(key)?.bytes ?? 0
    this.state.slots.delete(key)
  }

  /** Drops expired keys that nobody reads, a bounded amount of work at a time. */
  sweep(): void {
    const now = this.#time()
    patrol(this.state.slots, SWEEP_WORK, (key, slot) => {
      if (slot.expires <= now) this.remove(key)
    })
  }

  #evict(): void {
    const now = this.#time()
    const { state } = this
    for (const [key, slot] of state.slots) {
      if (state.bytes <= this.#maxBytes * EVICT_TO) return
      if (slot.used && slot.expires > now) {
        slot.used = false
        state.slots.delete(key)
        state.slots.set(key, slot)
      } else this.remove(key)
    }
  }
}

function textOf(slot: Slot | undefined): string | null {
  return typeof slot?.held === 'string' ? slot.held : null
}

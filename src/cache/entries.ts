import { CorruptEntryError, messageOf } from '../base/errors.ts'
import { Cells, checkAttempt, guess, type Cell } from './cells.ts'
import { endOf, formatEntry, newEntry, NONE, parseEntry, type StoredEntry } from './entry.ts'
import type { Runtime } from './runtime.ts'

const SWAP_BATCH = 64

/** A cell with its entry, or `undefined` if it holds none that counts. */
export interface Slot {
  readonly cell: Cell
  readonly entry: StoredEntry | undefined
}

/** Whether nothing has ended the generation between two looks at a key. */
export function sameGeneration(before: Slot, now: Slot): now is Slot & { entry: StoredEntry } {
  return (
    now.entry !== undefined &&
    now.entry.generation === before.entry?.generation &&
    now.cell.lineage === before.cell.lineage
  )
}

/** Reads and changes entries. Every change is a compare-and-swap of the whole entry. */
export class Entries {
  readonly cells: Cells
  readonly #runtime: Runtime

  constructor(runtime: Runtime, swapBatch = SWAP_BATCH) {
    this.#runtime = runtime
    this.cells = new Cells(runtime, swapBatch)
  }

  guess(key: string): Slot {
    return { cell: guess(key), entry: undefined }
  }

  async read(key: string): Promise<Slot> {
    return this.open(await this.cells.read(key))
  }

  async probe(key: string): Promise<Slot> {
    return this.open(await this.cells.probe(key))
  }

  open(cell: Cell): Slot {
    if (cell.text === null) return { cell, entry: undefined }
    try {
      return this.#judge(cell, parseEntry(cell.text))
    } catch (error) {
      // The parser's own message could quote the stored text.
      const cause = error instanceof CorruptEntryError ? messageOf(error) : 'its tags are damaged'
      this.#runtime.events.report(new CorruptEntryError(`${cell.key} counts as a miss: ${cause}.`))
      return { cell, entry: undefined }
    }
  }

  /** The slot's entry, or the start of a new generation. */
  orNew({ cell, entry }: Slot): StoredEntry {
    return entry ?? newEntry(cell.lineage, this.#runtime.view.epoch, this.#runtime.stamp())
  }

  /**
   * One attempt. The entry gets the lineage under which `slot` was seen, not the one under which it lands: a write that
   * passes only because Redis lost the invalidation before it is void.
   */
  async write({ cell }: Slot, change: StoredEntry): Promise<Slot> {
    const entry = change.lineage === cell.lineage ? change : { ...change, lineage: cell.lineage }
    const ttl = Math.ceil(endOf(entry) - this.#runtime.view.storeTime())
    const now = await this.cells.swap(cell, ttl > 0 ? formatEntry(this.#runtime.stamp(), entry) : null, ttl)
    return now.done && ttl > 0 ? this.#judge(now, entry) : this.open(now)
  }

  /** Tries until `change` is stored, or returns `undefined`. `cell.done` of the result tells which. */
  async update(slot: Slot, change: (slot: Slot) => StoredEntry | undefined): Promise<Slot> {
    for (let attempt = 1; ; attempt++) {
      const entry = change(slot)
      if (entry === undefined) return slot.cell.done ? { cell: { ...slot.cell, done: false }, entry: slot.entry } : slot
      checkAttempt(attempt)
      slot = await this.write(slot, entry)
      if (slot.cell.done) return slot
    }
  }

  #judge(cell: Cell, entry: StoredEntry): Slot {
    const counts =
      entry.epoch === this.#runtime.view.epoch && (entry.lineage === cell.lineage || entry.lineage === NONE)
    return { cell, entry: counts ? entry : undefined }
  }
}

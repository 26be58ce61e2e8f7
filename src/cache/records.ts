import { CorruptEntryError } from '../base/errors.ts'
import { Cells, checkAttempt, type Cell } from './cells.ts'
import type { Runtime } from './runtime.ts'

const SWAP_BATCH = 256

/** Small JSON records that the fleet shares, each `cf1 <stamp> <JSON>`. They outlive an epoch, but not an eviction. */
export class Records {
  readonly #runtime: Runtime
  readonly #cells: Cells

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.#cells = new Cells(runtime, SWAP_BATCH)
  }

  async read<Data>(name: string): Promise<Data | undefined> {
    return this.#parse(await this.#cells.read(this.#keyOf(name)))
  }

  /** Also tells the lineage of the server that answered. */
  async look<Data>(name: string): Promise<{ data: Data | undefined; lineage: string }> {
    const cell = await this.#cells.read(this.#keyOf(name))
    return { data: this.#parse(cell), lineage: cell.lineage }
  }

  /**
   * `change` returns the new data, `null` to remove the record or `undefined` to leave it, and runs again if another
   * writer came first. Resolves to what now stands.
   */
  async update<Data>(
    name: string,
    ttl: number | ((next: Data) => number),
    change: (current: Data | undefined, lineage: string) => Data | null | undefined,
  ): Promise<Data | undefined> {
    let cell = await this.#cells.read(this.#keyOf(name))
    for (let attempt = 1; ; attempt++) {
      const current = this.#parse<Data>(cell)
      const next = change(current, cell.lineage)
      if (next === undefined) return current
      checkAttempt(attempt)
      if (next === null) cell = await this.#cells.swap(cell, null, 1)
      else {
        const ms = Math.max(1, Math.ceil(typeof ttl === 'number' ? ttl : ttl(next)))
        cell = await this.#cells.swap(cell, `cf1 ${this.#runtime.stamp()} ${JSON.stringify(next)}`, ms)
      }
      if (cell.done) return next ?? undefined
    }
  }

  #keyOf(name: string): string {
    return `${this.#runtime.prefix}:~${name}`
  }

  #parse<Data>({ key, text }: Cell): Data | undefined {
    if (text === null) return undefined
    try {
      if (text.startsWith('cf1 ')) return JSON.parse(text.slice(text.indexOf(' ', 4) + 1)) as Data
    } catch {
      // Reported below, without the text that the parser's message would quote.
    }
    this.#runtime.events.report(new CorruptEntryError(`${key} is no record of format 1, and counts as missing.`))
    return undefined
  }
}

import { Batcher } from '../base/batcher.ts'
import { pagesOf, type Listing } from '../store/port.ts'
import type { Runtime } from './runtime.ts'

const BATCH = 500

/** Which entries carry a tag. P1 never depends on it: it only finds entries to unlink or to refresh. */
export class TagIndex {
  readonly #runtime: Runtime
  readonly #listings: Batcher<Listing>

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.#listings = new Batcher(runtime.clock, BATCH, (listings) => {
      const listing = runtime.changes.track(runtime.store.list(listings)).catch(runtime.troubled)
      runtime.background(listing)
      return listing
    })
  }

  list(tag: string, key: string, ttl: number): void {
    this.#listings.add({ index: this.#indexOf(tag), key, ttl: Math.max(ttl, 1) })
  }

  unlist(tag: string, keys: readonly string[]): Promise<void> {
    return this.#runtime.store.unlist(this.#indexOf(tag), keys)
  }

  /** Pages of Redis keys. A key may come twice, or no longer carry the tag. */
  walk(tag: string): AsyncGenerator<string[]> {
    return pagesOf((cursor) => this.#runtime.store.listed(this.#indexOf(tag), cursor))
  }

  /** Pages of the tags that have an index. */
  async *tags(): AsyncGenerator<string[]> {
    const start = this.#indexOf('')
    for await (const keys of pagesOf((cursor) => this.#runtime.store.scan(start, cursor))) {
      yield keys.map((key) => key.slice(start.length))
    }
  }

  #indexOf(tag: string): string {
    return `${this.#runtime.prefix}:~tag:${tag}`
  }
}

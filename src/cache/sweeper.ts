import { ignore } from '../base/async.ts'
import { ALL_CACHES } from '../coherence/marks.ts'
import { stampOf } from '../store/port.ts'
import { checkAttempt, type Cell } from './cells.ts'
import { NO_LEASE, NONE, type StoredEntry } from './entry.ts'
import { parseRedisKey } from './naming.ts'
import type { Runtime } from './runtime.ts'
import { scanKeys } from './walk.ts'

/** Past it, void entries are left to their TTL. */
const QUEUE_LIMIT = 10_000
/** Before a sweep and between its pages, which leaves Redis to the readers. */
const PAUSE_MS = 20
const TAGS_AT_ONCE = 64

type Group = { tags: readonly string[] } | { cache: string }

/** Unlinks entries that marks have voided. No read depends on it. */
export class Sweeper {
  readonly #runtime: Runtime
  readonly #tags = new Set<string>()
  readonly #caches = new Set<string>()
  #running = false

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  enqueue(group: Group): void {
    if ('cache' in group) this.#caches.add(group.cache)
    else for (const tag of group.tags) if (this.#tags.size < QUEUE_LIMIT) this.#tags.add(tag)
    if (this.#running) return
    this.#running = true
    // Not handed to `waitUntil`: its pauses let the process exit, and the entries expire anyway.
    void this.#drain()
  }

  /** Walks the keys themselves, since an index may be incomplete. Loads from before `position` lose their fill. */
  async purge(group: Group, position: number): Promise<void> {
    await this.#runtime.view.sync()
    for await (const keys of scanKeys(this.#runtime, 'cache' in group ? group.cache : ALL_CACHES)) {
      await Promise.all(keys.map((key) => this.#tidy(key, position)))
    }
    if ('tags' in group) for (const tag of group.tags) await this.#sweepTag(tag, ignore)
  }

  /** Drops from every tag's index the keys of entries that are gone. */
  async sweepIndexes(signal: AbortSignal): Promise<void> {
    await this.#runtime.view.sync()
    for await (const page of this.#runtime.tagIndex.tags()) {
      for (let start = 0; start < page.length; start += TAGS_AT_ONCE) {
        const tags = page.slice(start, start + TAGS_AT_ONCE)
        await Promise.all(tags.map((tag) => this.#sweepTag(tag, () => signal.throwIfAborted())))
        signal.throwIfAborted()
      }
    }
  }

  async #drain(): Promise<void> {
    const runtime = this.#runtime
    const pause = (): Promise<void> => new Promise((resolve) => runtime.clock.background(PAUSE_MS, resolve))
    while (this.#tags.size + this.#caches.size > 0 && !runtime.closed) {
      await pause()
      const tags = [...this.#tags.values().take(TAGS_AT_ONCE)]
      const caches = [...this.#caches.values().take(1)]
      for (const tag of tags) this.#tags.delete(tag)
      for (const cache of caches) this.#caches.delete(cache)
      const sweeps = [
        ...tags.map((tag) => this.#sweepTag(tag, pause)),
        ...caches.map((c) => this.#sweepCache(c, pause)),
      ]
      await Promise.all(sweeps.map((sweep) => sweep.catch(runtime.troubled)))
    }
    this.#running = false
  }

  async #sweepCache(cache: string, pause: () => Promise<void>): Promise<void> {
    for await (const keys of scanKeys(this.#runtime, cache)) {
      await Promise.all(keys.map((key) => this.#tidy(key, 0)))
      await pause()
    }
  }

  async #sweepTag(tag: string, pause: () => unknown): Promise<void> {
    const { tagIndex } = this.#runtime
    const carries = (entry: StoredEntry | undefined): boolean =>
      entry !== undefined &&
      (entry.holder !== NONE || entry.sections.some((section) => section.tags.some(([own]) => own === tag)))
    let pages = 0
    for await (const keys of tagIndex.walk(tag)) {
      const left = await Promise.all(keys.map((key) => this.#tidy(key, 0)))
      const gone = keys.filter((_, index) => !carries(left[index]))
      if (gone.length > 0) await tagIndex.unlist(tag, gone)
      if (pages++ > 0) await pause()
    }
  }

  /** Removes what is void from one entry, and returns what is left. */
  async #tidy(key: string, fenceBefore: number): Promise<StoredEntry | undefined> {
    const { entries, view, prefix } = this.#runtime
    const cache = parseRedisKey(prefix, key)?.cache ?? ''
    let cell: Cell = await entries.cells.read(key)
    // What has no stamp is not ours, even under our prefix.
    for (let attempt = 1; stampOf(cell.text) !== ''; attempt++) {
      checkAttempt(attempt)
      const slot = entries.open(cell)
      let { entry } = slot
      if (entry !== undefined) {
        const gone = new Set(entry.sections.filter((section) => view.marks.invalidates(cache, section)))
        const lost = new Set(gone.values().flatMap((section) => (section.kind === 'p' ? [] : [section.schema])))
        const sections = entry.sections.filter((section) => !gone.has(section) && !lost.has(section.schema))
        const fences = entry.holder !== NONE && entry.leaseAsOf < fenceBefore
        if (gone.size === 0 && !fences) return entry
        entry = fences ? { ...entry, ...NO_LEASE, fence: entry.fence + 1, sections } : { ...entry, sections }
      }
      cell = entry === undefined ? await entries.cells.swap(cell, null, 1) : (await entries.write(slot, entry)).cell
      if (cell.done) return entry
    }
    return undefined
  }
}

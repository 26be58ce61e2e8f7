/*
 * Edge keys: the surrogate keys that a shared response carries and that a change purges. Each is a short lower-case
 * digest, so any id or tag fits any provider's alphabet and none shows in a header. A collision only purges too much.
 */
import { hash } from 'node:crypto'
import { ALL_CACHES, clearedCache, markedTag } from '../coherence/marks.ts'
import type { LogRecord } from '../coherence/record.ts'

const KEY_LENGTH = 10
/** Digests kept for each cache, and for the tags. A page of 100 rows would otherwise spend most of its time on them. */
const REMEMBERED = 4096

/** Keys in one response. Both headers together stay under 3 KB, and nginx allows a response's head 4 KB. */
export const MOST_KEYS = 128

/** A key to purge, and a wider one that reaches every response that it reaches. */
export type Purge = readonly [key: string, wider: string]

interface CacheKeys {
  /** On every response that read the cache. */
  cleared: string
  /** Stands in for the entries that a response read there, so every change of one purges it. */
  anyEntry: string
  entry: (id: string) => string
}

/** The edge keys of one prefix. */
export class EdgeKeys {
  /** On every response. Purged by `clearAll`, and when changes may have been missed. */
  readonly all: string
  /** Stands in for every other key, so every change purges it. */
  readonly anyChange: string
  /** Stands in for a response's tags, so every change of a tag purges it. */
  readonly anyTag: string
  readonly #prefix: string
  readonly #caches = new Map<string, CacheKeys>()
  readonly #tags = this.#family('tag')

  constructor(prefix: string) {
    this.#prefix = prefix
    this.all = this.#digest('all')
    this.anyChange = this.#digest('any-change')
    this.anyTag = this.#digest('any-tag')
  }

  entry(cache: string, id: string): string {
    return this.cache(cache).entry(id)
  }

  tag(tag: string): string {
    return this.#tags(tag)
  }

  cache(name: string): CacheKeys {
    return this.#caches.getOrInsertComputed(name, () => ({
      cleared: this.#digest(`cache ${name}`),
      anyEntry: this.#digest(`any-entry ${name}`),
      entry: this.#family(`entry ${name}`),
    }))
  }

  /** The keys of a response that read these ids, by cache, and these tags. Too many give way to coarser ones. */
  ofResponse(entries: ReadonlyMap<string, ReadonlySet<string>>, tags: ReadonlySet<string>): string[] {
    const groups = [...entries].map(([cache, names]) => ({
      names,
      fine: this.cache(cache).entry,
      coarse: this.cache(cache).anyEntry,
    }))
    if (tags.size > 0) groups.push({ names: tags, fine: this.#tags, coarse: this.anyTag })

    const keys = [this.all, ...entries.keys().map((cache) => this.cache(cache).cleared)]
    let spare = MOST_KEYS - keys.length - groups.length
    if (spare < 0) return [this.all, this.anyChange]
    for (const { names, fine, coarse } of groups.sort((a, b) => a.names.size - b.names.size)) {
      if (names.size - 1 > spare) keys.push(coarse)
      else {
        spare -= names.size - 1
        for (const name of names) keys.push(fine(name))
      }
    }
    return keys
  }

  /** What one record of the log purges. `reachesEdge` tells whether a cache's values can be in a shared response. */
  ofRecord(record: LogRecord, reachesEdge: (cache: string) => boolean): Purge[] {
    const purges: Purge[] = []
    for (const [cache, addresses] of Map.groupBy(record.keys, ([name]) => name)) {
      if (!reachesEdge(cache)) continue
      const { cleared, anyEntry } = this.cache(cache)
      for (const [, id] of addresses) purges.push([this.entry(cache, id), cleared])
      purges.push([anyEntry, cleared])
    }
    const tags = record.marks.map(markedTag).filter((tag) => tag !== undefined)
    for (const tag of tags) purges.push([this.tag(tag), this.all])
    if (tags.length > 0) purges.push([this.anyTag, this.all])
    for (const [clear] of record.clears) {
      const cache = clearedCache(clear)
      if (cache === ALL_CACHES) purges.push([this.all, this.all])
      else if (reachesEdge(cache)) purges.push([this.cache(cache).cleared, this.cache(cache).cleared])
    }
    if (purges.length > 0) purges.push([this.anyChange, this.anyChange])
    return purges
  }

  #family(kind: string): (name: string) => string {
    const known = new Map<string, string>()
    const compute = (name: string): string => this.#digest(`${kind} ${name}`)
    return (name) => {
      if (known.size === REMEMBERED) known.clear()
      return known.getOrInsertComputed(name, compute)
    }
  }

  #digest(name: string): string {
    return hash('sha256', `${this.#prefix} ${name}`, 'hex').slice(0, KEY_LENGTH)
  }
}

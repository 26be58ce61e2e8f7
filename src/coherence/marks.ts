import { MARK_LIMIT } from '../store/port.ts'

/** An entry's tags. Each has the log position that was applied before the data behind it was loaded. */
export type Tags = readonly (readonly [tag: string, asOf: number])[]

/** What is judged against the marks. */
export interface Dated {
  readonly asOf: number
  readonly tags: Tags
}

/** The clear that reaches every cache. */
export const ALL_CACHES = '*'
/** The tag of a value whose tags are not all known. Every tag's mark counts for it too. */
export const ANY_TAG = '~any'

/*
 * A mark is `<value> <name>`. Without a value it invalidates: whatever was loaded before the mark's position is void.
 * With one it outdates: whatever was loaded before that earlier position is void, but may still be rolled back to.
 * A name that begins with a tab, as no tag can, is about one entry. A clear that begins with `~` outdates.
 * A value is a position of the epoch in which the bulk refresh began, so it must not void the future of a later one.
 */
export const tagMark = (tag: string, before?: number): string => `${before ?? ''} ${tag}`
export const outdatingClear = (cache: string, epoch: string): string => `~${epoch}~${cache}`
/** Keeps an entry from being stored or read until a time on the store's clock. */
export const holdMark = (key: string, until: number): string => `${Math.ceil(until)} \t${key}`
/** Remembers that an entry was changed in this epoch. */
export const touchMark = (key: string): string => ` \t${key}`

/** The tag that a mark is about, if it is about one. */
export function markedTag(mark: string): string | undefined {
  const name = mark.slice(mark.indexOf(' ') + 1)
  return name.startsWith('\t') ? undefined : name
}

/** The cache that a clear is about, or `ALL_CACHES`. */
export function clearedCache(clear: string): string {
  return clear.slice(clear.lastIndexOf('~') + 1)
}

interface Mark {
  invalidated: number
  value: number
  position: number
}

/** This instance's copy of the marks and clears, which void entries without touching them. */
export class Marks {
  /** Changes whenever a verdict may have, so that an L1 hit checks one number. */
  revision = 0
  /** Marks up to here may have been trimmed, so older tagged entries are void. */
  floor = 0
  readonly #marks = new Map<string, Mark>()
  readonly #clears = new Map<string, Mark>()
  #epoch = ''
  #latestClear = 0
  #latestHold = 0

  /** Whether a mark has voided what was loaded at `dated`. */
  voids(cache: string, dated: Dated): boolean {
    return this.#judge(cache, dated, true)
  }

  /** As `voids`, but forgiving what a bulk refresh has merely outdated. */
  invalidates(cache: string, dated: Dated): boolean {
    return this.#judge(cache, dated, false)
  }

  get anyHolds(): boolean {
    return this.#latestHold > 0
  }

  holds(key: string, time: number): boolean {
    return time < this.#latestHold && time < (this.#marks.get(`\t${key}`)?.value ?? 0)
  }

  /** Whether the entry may have had a `touchMark` in this epoch. */
  touched(key: string): boolean {
    return this.floor > 0 || this.#marks.has(`\t${key}`)
  }

  mark(mark: string, position: number): void {
    const space = mark.indexOf(' ')
    const name = mark.slice(space + 1)
    const value = Number(mark.slice(0, space))
    const ofEntry = name.startsWith('\t')
    for (const marked of ofEntry ? [name] : [name, ANY_TAG]) {
      this.#raise(
        this.#marks,
        marked,
        space === 0 ? position : 0,
        ofEntry ? value : Math.min(value, position),
        position,
      )
    }
    if (ofEntry) this.#latestHold = Math.max(this.#latestHold, value)
  }

  clear(clear: string, value: number): void {
    const cache = clearedCache(clear)
    if (clear !== cache && clear !== outdatingClear(cache, this.#epoch)) return
    this.#raise(this.#clears, cache, cache === clear ? value : 0, value, value)
    this.#latestClear = Math.max(this.#latestClear, value)
  }

  raiseFloor(floor: number): void {
    if (floor <= this.floor) return
    this.floor = floor
    this.revision++
    if (this.#marks.size < MARK_LIMIT * 1.25) return
    for (const [name, mark] of this.#marks) if (mark.position <= floor) this.#marks.delete(name)
  }

  reset(epoch: string): void {
    this.#epoch = epoch
    this.#marks.clear()
    this.#clears.clear()
    this.floor = this.#latestClear = this.#latestHold = 0
    this.revision++
  }

  #raise(marks: Map<string, Mark>, name: string, invalidated: number, value: number, position: number): void {
    const mark = marks.getOrInsert(name, { invalidated, value, position })
    mark.invalidated = Math.max(mark.invalidated, invalidated)
    mark.value = Math.max(mark.value, value)
    mark.position = Math.max(mark.position, position)
    this.revision++
  }

  #judge(cache: string, { asOf, tags }: Dated, outdated: boolean): boolean {
    if (asOf < this.#latestClear) {
      if (isBefore(asOf, this.#clears.get(cache), outdated)) return true
      if (isBefore(asOf, this.#clears.get(ALL_CACHES), outdated)) return true
    }
    for (let i = 0; i < tags.length; i++) {
      const tag = tags[i]!
      if (tag[1] < this.floor || isBefore(tag[1], this.#marks.get(tag[0]), outdated)) return true
    }
    return false
  }
}

function isBefore(asOf: number, mark: Mark | undefined, outdated: boolean): boolean {
  return mark !== undefined && (asOf < mark.invalidated || (outdated && asOf < mark.value))
}

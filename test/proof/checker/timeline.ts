import type { Change, Read, Span } from './history.ts'

/** How many of the spans, which are sorted by their end, ended before `time`. */
function countBefore(spans: readonly Span[], time: number): number {
  let [low, high] = [0, spans.length]
  while (low < high) {
    const middle = (low + high) >> 1
    if (spans[middle]!.end < time) low = middle + 1
    else high = middle
  }
  return low
}

/** Events by their end, which finds the one that ranks highest among those that ended before some time. */
export class Timeline<Entry extends Read | Change> {
  readonly #rank: (entry: Entry) => number
  #entries: Entry[] = []

  constructor(rank: (entry: Entry) => number) {
    this.#rank = rank
  }

  /** Keeps only entries that outrank all that ended earlier, so the list rises in both. */
  add(entry: Entry): void {
    const entries = this.#entries
    const rank = this.#rank(entry)
    const at = countBefore(this.#entries, entry.end)
    if (at > 0 && this.#rank(entries[at - 1]!) >= rank) return
    let outranked = 0
    while (at + outranked < entries.length && this.#rank(entries[at + outranked]!) <= rank) outranked++
    entries.splice(at, outranked, entry)
  }

  highestBefore(time: number): Entry | undefined {
    const count = countBefore(this.#entries, time)
    return count === 0 ? undefined : this.#entries[count - 1]
  }

  /** Leaves the answers for `time` and later as they are. */
  forget(time: number): void {
    const count = countBefore(this.#entries, time)
    if (count > 1) this.#entries = this.#entries.slice(count - 1)
  }
}

/** The times that any of some spans cover. */
export class Periods {
  /** Apart from each other, and in order. */
  readonly #spans: Span[] = []

  add({ start, end }: Span): void {
    const at = countBefore(this.#spans, start)
    let joined = 0
    for (let next; (next = this.#spans[at + joined]) !== undefined && next.start <= end; joined++) {
      ;[start, end] = [Math.min(start, next.start), Math.max(end, next.end)]
    }
    this.#spans.splice(at, joined, { start, end })
  }

  touch(start: number, end: number): boolean {
    return (this.#spans[countBefore(this.#spans, start)]?.start ?? Infinity) <= end
  }
}

import type { Page } from '../port.ts'

const PAGE_WORK = 1000
const OPEN_WALKS = 1024

/**
 * Cursors over maps that change while they are walked. A cursor is good for one step; one that is used again, or was
 * forgotten, starts the walk anew, which may repeat keys but never skips one.
 */
export class Walks {
  readonly #open = new Map<string, Iterator<string>>()
  #issued = 0

  step(map: ReadonlyMap<string, unknown>, cursor: string, wanted: (key: string) => boolean): Page {
    const iterator = this.#open.get(cursor) ?? map.keys()
    this.#open.delete(cursor)
    const keys: string[] = []
    for (let work = 0; work < PAGE_WORK; work++) {
      const next = iterator.next()
      if (next.done) return { keys, cursor: '' }
      if (wanted(next.value)) keys.push(next.value)
    }
    if (this.#open.size >= OPEN_WALKS) this.#open.delete(this.#open.keys().next().value!)
    const following = String(++this.#issued)
    this.#open.set(following, iterator)
    return { keys, cursor: following }
  }
}

const patrols = new WeakMap<object, Iterator<unknown>>()

/** Visits up to `count` entries of `map`, going on from where the last patrol of that map stopped. */
export function patrol<Value>(
  map: Map<string, Value>,
  count: number,
  visit: (key: string, value: Value) => void,
): void {
  const iterator = patrols.getOrInsertComputed(map, () => map.entries()) as Iterator<[string, Value]>
  for (let visited = 0; visited < count; visited++) {
    const next = iterator.next()
    if (next.done) return void patrols.delete(map)
    visit(...next.value)
  }
}

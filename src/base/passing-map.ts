const SETS_PER_RENEWAL = 1024

/**
 * A `Map` for entries that come and go within moments.
 *
 * V8 rebuilds a map's table every few deletions, and once one table has reached the old generation, so does each of its
 * successors. The dead tables there keep all they ever held alive until a full collection, which halves the speed of a
 * read. A copy starts young again.
 */
export class PassingMap<K, V> {
  #map = new Map<K, V>()
  #setsLeft = SETS_PER_RENEWAL

  get size(): number {
    return this.#map.size
  }

  get(key: K): V | undefined {
    return this.#map.get(key)
  }

  set(key: K, value: V): void {
    if (--this.#setsLeft === 0) {
      this.#map = new Map(this.#map)
      this.#setsLeft = SETS_PER_RENEWAL + 8 * this.#map.size
    }
    this.#map.set(key, value)
  }

  delete(key: K): boolean {
    return this.#map.delete(key)
  }

  /** In the order of insertion. The iterator is good until the next `set`. */
  entries(): MapIterator<[K, V]> {
    return this.#map.entries()
  }
}

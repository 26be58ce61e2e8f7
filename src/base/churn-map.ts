const FEWEST_VACANCIES = 1024

/**
 * A `Map` whose keys are removed and set again, over and over.
 *
 * V8 leaves a deleted entry in its bucket until the table is rebuilt, so a lookup of a hot key that is often invalidated
 * would walk past thousands of them. Here a key that may come back keeps its place.
 */
export class ChurnMap<K, V> {
  /** For reading only. A vacated key gives `undefined`. */
  readonly map = new Map<K, V | undefined>()
  #vacated = 0

  set(key: K, value: V): void {
    this.map.set(key, value)
  }

  /** For a key that is unlikely to come back soon. */
  delete(key: K): void {
    this.map.delete(key)
  }

  vacate(key: K): void {
    const { map } = this
    map.set(key, undefined)
    if (++this.#vacated < FEWEST_VACANCIES + map.size / 2) return
    this.#vacated = 0
    map.forEach((value, at) => value === undefined && map.delete(at))
  }

  clear(): void {
    this.map.clear()
  }
}

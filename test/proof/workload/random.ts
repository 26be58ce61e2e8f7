/** A seeded source of chance (mulberry32, with two draws to a number so that random ids do not collide). */
export class Random {
  #state: number

  constructor(seed: number) {
    this.#state = Math.imul(seed ^ (seed >>> 15), 0x2c1b3c6d) ^ 0x297a2d39
  }

  /** From 0 up to 1. */
  readonly next = (): number => (this.#draw() * 2 ** 21 + (this.#draw() >>> 11)) / 2 ** 53

  chance(probability: number): boolean {
    return this.next() < probability
  }

  between(low: number, high: number): number {
    return low + this.next() * (high - low)
  }

  /** From `low` to `high`, both included. */
  integer(low: number, high: number): number {
    return Math.floor(this.between(low, high + 1))
  }

  /** Each order of magnitude between the two is as likely as any other. */
  scale(low: number, high: number): number {
    return low * (high / low) ** this.next()
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.integer(0, items.length - 1)]!
  }

  /** Each item with the given probability, and at least one. */
  some<Item>(items: readonly Item[], probability: number): Item[] {
    const chosen = items.filter(() => this.chance(probability))
    return chosen.length > 0 ? chosen : [this.pick(items)]
  }

  #draw(): number {
    let bits = (this.#state = (this.#state + 0x6d2b79f5) | 0)
    bits = Math.imul(bits ^ (bits >>> 15), bits | 1)
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61)
    return (bits ^ (bits >>> 14)) >>> 0
  }
}

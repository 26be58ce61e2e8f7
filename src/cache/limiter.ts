/** The cap on loads over all caches of an instance. */
export class Pool {
  active = 0
  concurrency: number
  /** Limiters with loads waiting, in the order of their turns. */
  readonly queues = new Set<Limiter>()

  constructor(concurrency: number) {
    this.concurrency = concurrency
  }
}

/** Starts a load that was queued, in a slot of the given limiter. It must `withdraw` first. */
type Start = (entered: Limiter) => void

/** Bounds the loads of one cache. Each must `leave` when it ends. */
export class Limiter {
  active = 0
  readonly #concurrency: number
  readonly #queue: number
  readonly #pool: Pool
  #waiting = new Set<Start>()
  /** A live iterator finds the oldest in constant time; a new one would step over every deleted slot. */
  #oldest = this.#waiting.values()
  #onRetired: (() => void) | undefined

  constructor(concurrency: number, queue: number, pool: Pool) {
    this.#concurrency = concurrency
    this.#queue = queue
    this.#pool = pool
  }

  /** Whether one more load would find neither a slot nor a place in the queue. */
  get full(): boolean {
    return this.#waiting.size >= this.#queue && !this.#hasRoom()
  }

  /** Takes a slot if one is free. */
  tryEnter(): boolean {
    if (!this.#hasRoom()) return false
    this.active++
    this.#pool.active++
    return true
  }

  enqueue(start: Start): void {
    if (this.#waiting.size === 0) {
      // A new one, for the reason that `PassingMap` gives.
      this.#waiting = new Set()
      this.#oldest = this.#waiting.values()
      this.#pool.queues.add(this)
    }
    this.#waiting.add(start)
  }

  withdraw(start: Start): void {
    this.#waiting.delete(start)
    if (this.#waiting.size === 0) this.#pool.queues.delete(this)
  }

  leave(): void {
    if (this.#onRetired !== undefined) return this.#onRetired()
    const pool = this.#pool
    this.active--
    pool.active--
    for (const limiter of pool.queues) {
      if (!limiter.tryEnter()) continue
      pool.queues.delete(limiter)
      pool.queues.add(limiter)
      return limiter.#oldest.next().value!(limiter)
    }
  }

  /** For a limiter of one slot: starts no more of its queue, and calls `then` once that slot is free. */
  retire(then: () => void): void {
    if (this.active === 0) then()
    else this.#onRetired = then
  }

  #hasRoom(): boolean {
    return this.active < this.#concurrency && this.#pool.active < this.#pool.concurrency
  }
}

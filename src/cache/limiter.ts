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

/** Starts a load that was queued, in a slot of the given limiter. */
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

  constructor(concurrency: number, queue: number, pool: Pool) {
    this.#concurrency = concurrency
    this.#queue = queue
    this.#pool = pool
  }

  /** Whether the queue has reached its limit. */
  get full(): boolean {
    return this.#waiting.size >= this.#queue
  }

  /** Takes a slot if one is free. */
  tryEnter(): boolean {
    if (!this.#hasRoom()) return false
    this.#enter()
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

  /** Starts a queued load now, because a running one waits for it and might otherwise hold its slot forever. */
  hurry(start: Start): void {
    if (!this.withdraw(start)) return
    this.#enter()
    start(this)
  }

  withdraw(start: Start): boolean {
    const waited = this.#waiting.delete(start)
    if (this.#waiting.size === 0) this.#pool.queues.delete(this)
    return waited
  }

  leave(): void {
    const pool = this.#pool
    this.active--
    pool.active--
    for (const limiter of pool.queues) {
      if (!limiter.#hasRoom()) continue
      pool.queues.delete(limiter)
      pool.queues.add(limiter)
      return limiter.hurry(limiter.#oldest.next().value!)
    }
  }

  #hasRoom(): boolean {
    return this.active < this.#concurrency && this.#pool.active < this.#pool.concurrency
  }

  #enter(): void {
    this.active++
    this.#pool.active++
  }
}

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

/** Bounds the loads of one cache. A load is a function that starts it, and must `leave` when it ends. */
export class Limiter {
  active = 0
  readonly #concurrency: number
  readonly #queue: number
  readonly #pool: Pool
  readonly #waiting = new Set<() => void>()
  /** A live iterator finds the oldest in constant time; a new one would step over every deleted slot. */
  #oldest = this.#waiting.values()

  constructor(concurrency: number, queue: number, pool: Pool) {
    this.#concurrency = concurrency
    this.#queue = queue
    this.#pool = pool
  }

  get waiting(): number {
    return this.#waiting.size
  }

  /** Takes a slot if one is free. */
  tryEnter(): boolean {
    if (!this.#hasRoom()) return false
    this.#enter()
    return true
  }

  /** Queues the load, or tells that the queue is full. A patient caller paces itself, and is never shed. */
  enqueue(start: () => void, patient: boolean): boolean {
    if (!patient && this.#waiting.size >= this.#queue) return false
    if (this.#waiting.size === 0) this.#oldest = this.#waiting.values()
    this.#waiting.add(start)
    this.#pool.queues.add(this)
    return true
  }

  /** Starts a queued load now, because a running one waits for it and might otherwise hold its slot forever. */
  hurry(start: () => void): void {
    if (!this.withdraw(start)) return
    this.#enter()
    start()
  }

  withdraw(start: () => void): boolean {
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

import { type Cancel, type Clock, detached } from '../../../src/base/clock.ts'

interface Timer {
  due: number
  order: number
  task: (() => void) | undefined
}

const isEarlier = (a: Timer, b: Timer) => a.due < b.due || (a.due === b.due && a.order < b.order)

/** The smallest step of the history's clock. */
const INSTANT_MS = 0.001
/** Events with no time passing between them, past which a run counts as spinning. */
const SPIN_LIMIT = 100_000

/** Virtual time. One event runs at a time, with every promise callback and tick that follows from it. */
export class World {
  now = 0
  /** Callbacks that wait in Node's tick queue. */
  ticks = 0
  readonly #heap: Timer[] = []
  #order = 0
  #stamp = 0

  /** The time, but never the same twice, so that a history has an order. */
  stamp(): number {
    return (this.#stamp = Math.max(this.now, this.#stamp + INSTANT_MS))
  }

  after(ms: number, task: () => void): Cancel {
    const heap = this.#heap
    const timer: Timer = { due: this.now + Math.max(ms, 0), order: this.#order++, task }
    let at = heap.length
    for (let parent; at > 0 && isEarlier(timer, heap[(parent = (at - 1) >> 1)]!); at = parent) heap[at] = heap[parent]!
    heap[at] = timer
    return () => void (timer.task = undefined)
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve))
  }

  /** Runs events until `story` has ended. Rejects if it does, or an event throws. */
  run(story: Promise<void>): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>()
    let ended = false
    let spins = 0
    void story.then(resolve, reject).finally(() => (ended = true))

    // A tick that is asked for from a promise callback runs only when no promise callback is left.
    const settled = Promise.resolve()
    const thenStep = () => process.nextTick(step)
    const step = (): void => {
      if (ended) return
      if (this.ticks === 0) {
        const timer = this.#takeEarliest()
        spins = timer?.due === this.now ? spins + 1 : 0
        if (timer === undefined || spins > SPIN_LIMIT) return reject(new Error('Time has come to a stop.'))
        this.now = timer.due
        try {
          timer.task!()
        } catch (error) {
          return reject(error)
        }
      }
      void settled.then(thenStep)
    }
    void detached(() => settled.then(thenStep))
    return promise
  }

  #takeEarliest(): Timer | undefined {
    const heap = this.#heap
    while (heap.length > 0) {
      const earliest = heap[0]!
      const last = heap.pop()!
      let at = 0
      for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
        if (child + 1 < heap.length && isEarlier(heap[child + 1]!, heap[child]!)) child++
        if (!isEarlier(heap[child]!, last)) break
        heap[at] = heap[child]!
      }
      if (heap.length > 0) heap[at] = last
      if (earliest.task !== undefined) return earliest
    }
    return undefined
  }
}

/** One simulated process: its own monotonic clock, which may drift, and an event loop that can be paused or killed. */
export class Process implements Clock {
  alive = true
  readonly #world: World
  readonly #origin: number
  readonly #rate: number
  /** What fell due during a pause. */
  #held: (() => void)[] | undefined

  constructor(world: World, origin: number, rate: number) {
    this.#world = world
    this.#origin = origin
    this.#rate = rate
  }

  get paused(): boolean {
    return this.#held !== undefined
  }

  now(): number {
    return this.#origin + this.#world.now * this.#rate
  }

  /** As in Node, a timer waits whole milliseconds, and at least one. */
  after(ms: number, task: () => void): Cancel {
    return this.deliver(Math.max(Math.ceil(ms), 1) / this.#rate, task)
  }

  background(ms: number, task: () => void): Cancel {
    return this.after(ms, task)
  }

  endOfTick(task: () => void): void {
    this.#world.ticks++
    process.nextTick(() => {
      this.#world.ticks--
      task()
    })
  }

  endOfTurn(task: () => void): void {
    this.deliver(0, task)
  }

  /** Runs `task` in this process after `ms` of the world's time. */
  deliver(ms: number, task: () => void): Cancel {
    let cancelled = false
    const run = (): void => {
      if (cancelled || !this.alive) return
      if (this.#held === undefined) task()
      else this.#held.push(run)
    }
    const cancel = this.#world.after(ms, run)
    return () => {
      cancelled = true
      cancel()
    }
  }

  pause(): void {
    this.#held ??= []
  }

  /** What was held runs in any order: timers, sockets and new requests race when a process wakes. */
  resume(random: () => number): void {
    for (const run of this.#held ?? []) this.#world.after(random() * 0.1, run)
    this.#held = undefined
  }
}

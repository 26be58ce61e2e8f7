import { detached, type Cancel, type Clock } from './clock.ts'

/** Many timeouts of one length on a single timer. They fall due in the order in which they were started. */
export class Timeouts {
  readonly #clock: Clock
  readonly #ms: number
  readonly #deadlines = new Map<() => void, number>()
  #keepAlive: boolean
  #cancel: Cancel | undefined

  constructor(clock: Clock, ms: number, keepAlive: boolean) {
    this.#clock = clock
    this.#ms = ms
    this.#keepAlive = keepAlive
  }

  start(task: () => void): void {
    this.#deadlines.set(task, this.#clock.now() + this.#ms)
    if (this.#cancel === undefined) this.#arm(this.#ms)
  }

  stop(task: () => void): void {
    this.#deadlines.delete(task)
    if (this.#deadlines.size > 0 || !this.#keepAlive) return
    this.#cancel?.()
    this.#cancel = undefined
  }

  /** From now on, pending timeouts let the process exit. */
  release(): void {
    this.#keepAlive = false
    if (this.#cancel !== undefined) detached(this.#fire)
  }

  #arm(ms: number): void {
    this.#cancel?.()
    this.#cancel = this.#keepAlive ? this.#clock.after(ms, this.#fire) : this.#clock.background(ms, this.#fire)
  }

  readonly #fire = (): void => {
    const now = this.#clock.now()
    for (const [task, deadline] of this.#deadlines) {
      if (deadline > now) return this.#arm(deadline - now)
      this.#deadlines.delete(task)
      task()
    }
    this.#cancel?.()
    this.#cancel = undefined
  }
}

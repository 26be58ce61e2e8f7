import type { Clock } from '../base/clock.ts'

const FIRST_PAUSE_MS = 100
const LONGEST_PAUSE_MS = 10_000
const REMEMBERED_KEYS = 10_000

interface Failure {
  error: unknown
  pause: number
  until: number
}

/** Spaces out the loads of keys whose source keeps failing. The first retry is not held back. */
export class Backoff {
  readonly #clock: Clock
  readonly #failures = new Map<string, Failure>()

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** The latest failure, while the key may not be loaded again. */
  holding(id: string): Failure | undefined {
    const failure = this.#failures.get(id)
    return failure !== undefined && this.#clock.now() < failure.until ? failure : undefined
  }

  failed(id: string, error: unknown): void {
    const last = this.#failures.get(id)
    const pause = last === undefined ? 0 : Math.min(last.pause * 2 || FIRST_PAUSE_MS, LONGEST_PAUSE_MS)
    if (last === undefined && this.#failures.size >= REMEMBERED_KEYS) this.#failures.clear()
    this.#failures.set(id, { error, pause, until: this.#clock.now() + pause })
  }

  forget(id: string): void {
    if (this.#failures.size > 0) this.#failures.delete(id)
  }

  clear(): void {
    this.#failures.clear()
  }
}

import type { Cancel, Clock } from './clock.ts'

/** For a rejection that is handled, or told, elsewhere. */
export function ignore(): void {}

/** Runs `task` one at a time. Each call is answered by a run that began after it; waiting calls share that run. */
export function coalesced(task: () => Promise<void>): () => Promise<void> {
  let running: Promise<void> | undefined
  let next: Promise<void> | undefined
  const start = (): Promise<void> => {
    next = undefined
    running = task().finally(() => (running = undefined))
    return running
  }
  return () => next ?? (running === undefined ? start() : (next = running.then(start, start)))
}

/** Runs `task` every `ms`, without keeping the process alive. */
export function repeat(clock: Clock, ms: number, task: () => void): Cancel {
  const tick = (): void => {
    cancel = clock.background(ms, tick)
    task()
  }
  let cancel = clock.background(ms, tick)
  return () => cancel()
}

/** Settles as `promise` does, or rejects as soon as `signal` aborts. The work behind the promise goes on. */
export function abortable<Result>(promise: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason)
    signal.addEventListener('abort', abort, { once: true })
    void promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort))
  })
}

/** Runs the tasks of each key one after another, in the order given. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>()

  /** Settles once the tasks given so far for `key` have. */
  pending(key: string): Promise<unknown> | undefined {
    return this.#last.size === 0 ? undefined : this.#last.get(key)?.catch(ignore)
  }

  take<Result>(key: string, task: () => Promise<Result>): Promise<Result> {
    const result = this.#last.get(key)?.then(task, task) ?? task()
    this.#last.set(key, result)
    const release = (): void => {
      if (this.#last.get(key) === result) this.#last.delete(key)
    }
    result.then(release, release)
    return result
  }
}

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

/** Runs tasks that share a key one after another, in the order given. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>()

  take<Result>(keys: readonly string[], task: () => Promise<Result>): Promise<Result> {
    const earlier = keys.map((key) => this.#last.get(key)).filter((turn) => turn !== undefined)
    const result = earlier.length === 0 ? task() : Promise.allSettled(earlier).then(task)
    for (const key of keys) this.#last.set(key, result)
    const release = (): void => {
      for (const key of keys) if (this.#last.get(key) === result) this.#last.delete(key)
    }
    result.then(release, release)
    return result
  }
}

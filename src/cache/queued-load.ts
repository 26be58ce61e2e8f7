import { AsyncResource } from 'node:async_hooks'
import type { Timeout } from '../base/timeouts.ts'
import type { Limiter } from './limiter.ts'
import type { Source } from './source.ts'

/** What becomes of a queued load. Just one of the two is called. */
export interface Fate {
  start(entered: Limiter): void
  refuse(error: unknown): void
}

/** A load that waits for a slot: its cache's, or the spare one of any load that waits for it, whichever comes first. */
export class QueuedLoad {
  readonly #source: Source
  readonly #fate: Fate
  readonly #patient: boolean
  readonly #context = new AsyncResource('cachefence')
  readonly #limiters = new Set<Limiter>()
  #answers: number
  #timeout: Timeout

  constructor(source: Source, patient: boolean, fate: Fate) {
    this.#source = source
    this.#fate = fate
    this.#patient = patient
    this.#answers = source.answers
    this.#timeout = source.timeouts.start(this.#tire)
  }

  /** Starts the load if `limiter` has room, and otherwise queues there too. */
  join(limiter: Limiter): void {
    if (limiter.tryEnter()) return this.#start(limiter)
    this.#limiters.add(limiter)
    limiter.enqueue(this.#start)
  }

  refuse(error: unknown): void {
    this.#withdraw()
    this.#fate.refuse(error)
  }

  #withdraw(): void {
    this.#source.timeouts.stop(this.#timeout)
    for (const limiter of this.#limiters) limiter.withdraw(this.#start)
  }

  readonly #start = (entered: Limiter): void => {
    this.#withdraw()
    this.#context.runInAsyncScope(() => this.#fate.start(entered))
  }

  /** A call that paces itself queues behind its own loads, so it waits for as long as the source keeps answering. */
  readonly #tire = (): void => {
    const source = this.#source
    if (!this.#patient || source.answers === this.#answers) return this.refuse(source.timeoutError('got no free slot'))
    this.#answers = source.answers
    this.#timeout = source.timeouts.start(this.#tire)
  }
}

import type { Change, Event, Load, Read } from '../checker/history.ts'
import type { Login } from './logins.ts'

/** Where an instance runs: in the simulation, or in a real process. */
export interface Host {
  name: string
  /** The fleet's clock. No two calls give the same time. */
  now(): number
  sleep(ms: number): Promise<void>
  record(event: Event): void
  /** The latest tokens of the whole fleet, oldest first, and the way to add one. */
  logins: readonly Login[]
  share(login: Login): void
}

type Work = Read | Change | Load

/** Knows what one instance has begun and not ended. */
export class Recorder {
  readonly open = new Set<Work>()
  readonly #host: Host

  constructor(host: Host) {
    this.#host = host
  }

  /** Everything that started before this time has been recorded. */
  get completeUntil(): number {
    return this.open.values().next().value?.start ?? this.#host.now()
  }

  begin<Each extends Work>(work: Each): Each {
    work.start = this.#host.now()
    this.open.add(work)
    return work
  }

  end(work: Work): void {
    work.end = this.#host.now()
    if (this.open.delete(work)) this.#host.record(work)
  }

  /** Ends everything, as the death of the instance does. */
  abandon(): void {
    for (const work of this.open) {
      if (work.type !== 'load') work.error = 'Crash'
      this.end(work)
    }
  }
}

import { InputError } from '../base/errors.ts'
import { checkFunction, checkInteger, checkSignal } from '../values/options.ts'
import { checkChange } from './changes.ts'
import { LOAD_BATCH } from './source.ts'
import type { Space } from './space.ts'
import type { BulkOptions, BulkReport } from './types.ts'

const KEPT_FAILURES = 1000

export function checkBulk(options: BulkOptions | undefined, call: string): void {
  checkChange(options, ['signal', 'onProgress', 'concurrency', 'meta'], call)
  checkSignal(options?.signal)
  checkFunction(options?.onProgress, `onProgress of ${call}`, '({ loaded }) => console.log(loaded)')
  if (options?.concurrency !== undefined) checkInteger(options.concurrency, `concurrency of ${call}`, 1)
}

export function checkLoader({ loads, name }: Space, call: string): void {
  if (!loads) throw new InputError(`${call} needs a loader, and '${name}' has neither load nor loadMany.`)
}

/** One bulk call: it paces the keys, counts them and tells of progress. */
export class Bulk {
  readonly report: BulkReport = { loaded: 0, skipped: 0, failed: 0, failures: [] }
  readonly #options: BulkOptions
  readonly #running = new Map<Space, number>()
  #wake: (() => void) | undefined

  constructor(options: BulkOptions | undefined) {
    this.#options = options ?? {}
  }

  /** Starts `task` once there is room. It tells whether it loaded. Rejects if the call was cancelled. */
  async start(space: Space, key: unknown, task: () => Promise<boolean>): Promise<void> {
    const { concurrency = Math.ceil(space.settings.concurrency / 2), signal } = this.#options
    const batches = space.settings.loadMany !== undefined
    if ((this.#running.get(space) ?? 0) >= (batches ? LOAD_BATCH : concurrency)) {
      // A batch is let run dry, so that the next call of `loadMany` is a full one.
      await this.#until(() => this.#running.get(space)! < (batches ? 1 : concurrency))
    }
    signal?.throwIfAborted()
    space.runtime.checkOpen()
    this.#running.set(space, (this.#running.get(space) ?? 0) + 1)
    const end = (outcome: 'loaded' | 'skipped' | 'failed'): void => {
      this.#running.set(space, this.#running.get(space)! - 1)
      this.count(space, outcome)
      this.#wake?.()
    }
    Promise.try(task).then(
      (loaded) => end(loaded ? 'loaded' : 'skipped'),
      (error: unknown) => {
        if (this.report.failures.length < KEPT_FAILURES) this.report.failures.push({ cache: space.name, key, error })
        end('failed')
      },
    )
  }

  count(space: Space, outcome: 'loaded' | 'skipped' | 'failed'): void {
    this.report[outcome]++
    const { onProgress } = this.#options
    const { loaded, skipped, failed } = this.report
    if (onProgress) Promise.try(onProgress, { loaded, skipped, failed }).catch(space.runtime.events.report)
  }

  /** Waits for every task that was started. */
  drained(): Promise<void> {
    return this.#until(() => this.#running.values().every((count) => count === 0))
  }

  async #until(holds: () => boolean): Promise<void> {
    while (!holds()) await new Promise<void>((resolve) => (this.#wake = resolve))
  }
}

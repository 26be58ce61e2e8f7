import { InputError } from '../base/errors.ts'
import { checkFunction, checkInteger, kindOf } from '../values/options.ts'
import { checkChange } from './changes.ts'
import { Caller } from './flight.ts'
import type { Found } from './item.ts'
import { checkSignal } from './reader.ts'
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

/** Reads each key as `get` would, but a failure is reported and never rescued. */
export async function warm(
  space: Space,
  keys: Iterable<unknown> | AsyncIterable<unknown>,
  options: BulkOptions | undefined,
): Promise<BulkReport> {
  const { runtime, name } = space
  checkLoader(space, 'warm')
  checkBulk(options, 'warm')
  if (typeof keys !== 'object' || keys === null || !(Symbol.iterator in keys || Symbol.asyncIterator in keys)) {
    throw new InputError(`warm takes an iterable or async iterable of keys, such as [1, 2, 3], not ${kindOf(keys)}.`)
  }
  const fill = async (key: unknown): Promise<boolean> => {
    // A load that cannot be stored would only burden the source.
    if (!runtime.up) await runtime.store.ready()
    const { source } = await new Promise<Found>((resolve, reject) => {
      space.flights.board(key, space.idOf(key), { caller: new Caller(space, undefined, true), resolve, reject })
    })
    return source === 'load'
  }
  const change = { action: 'warm' as const, cache: name, meta: options?.meta, count: 0 }
  return runtime.changes.run(change, async () => {
    const bulk = new Bulk(options)
    try {
      for await (const key of keys) await bulk.start(space, key, () => fill(key))
    } finally {
      await bulk.drained()
      change.count = bulk.report.loaded
    }
    return bulk.report
  })
}

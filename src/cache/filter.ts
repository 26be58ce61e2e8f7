import { detached, type Cancel } from '../base/clock.ts'
import { Bloom } from '../values/bloom.ts'
import type { Settings } from './settings.ts'
import type { Space } from './space.ts'

/** Between a loss of track, or a failure, and the next build, so that a run of clears costs the source one scan. */
const RETRY_MS = 1000
const LONGEST_RETRY_MS = 60_000
const KEYS_PER_TURN = 2000

/** The keys that exist, as a Bloom filter. When in doubt it rules nothing out. */
export class Filter {
  readonly #space: Space
  readonly #settings: NonNullable<Settings['filter']>
  #ready: Bloom | undefined
  #building: Bloom | undefined
  #cancel: Cancel | undefined
  #running = false
  #stopped = false
  #retry = RETRY_MS

  constructor(space: Space, settings: NonNullable<Settings['filter']>) {
    this.#space = space
    this.#settings = settings
    // Refuses a capacity or an error rate that it cannot serve.
    this.#building = new Bloom(settings.capacity, settings.errorRate)
    this.#plan(0)
  }

  /** Whether it is built and may be consulted. */
  get active(): boolean {
    return this.#ready !== undefined && this.#space.runtime.view.trusted
  }

  excludes(id: string): boolean {
    return this.#ready?.has(id) === false && this.active
  }

  /** Every key in the log may be a new row. */
  add(id: string): void {
    this.#ready?.add(id)
    this.#building?.add(id)
  }

  /** Rows may have been inserted unheard. A scan that is under way may have passed them, too. */
  suspend(): void {
    const idle = this.#ready !== undefined && !this.#running
    this.#ready = this.#building = undefined
    if (idle) this.#plan(RETRY_MS)
  }

  stop(): void {
    this.#stopped = true
    this.suspend()
    this.#cancel?.()
  }

  #plan(delay: number): void {
    this.#cancel?.()
    if (!this.#stopped)
      this.#cancel = this.#space.runtime.clock.background(delay, () => detached(() => void this.#run()))
  }

  async #run(): Promise<void> {
    this.#running = true
    let delay = RETRY_MS
    try {
      if (await this.#build()) delay = this.#settings.rebuild
      this.#retry = RETRY_MS
    } catch (error) {
      this.#space.runtime.troubled(error)
      delay = this.#retry
      this.#retry = Math.min(delay * 2, LONGEST_RETRY_MS)
    }
    this.#running = false
    this.#building = undefined
    this.#plan(this.#ready === undefined ? Math.min(delay, this.#retry) : delay)
  }

  /** A row inserted during the scan is either seen by it, or invalidated after it began and so added by the log. */
  async #build(): Promise<boolean> {
    const space = this.#space
    const { view, clock } = space.runtime
    const { keys, capacity, errorRate } = this.#settings
    await space.agree()
    await view.sync()
    const bloom = (this.#building = new Bloom(Math.max(capacity, this.#ready?.size ?? 0), errorRate))
    let count = 0
    for await (const key of await keys()) {
      if (this.#building !== bloom) return false
      bloom.add(space.idOf(key))
      if (++count % KEYS_PER_TURN === 0) await new Promise<void>((resolve) => clock.endOfTurn(resolve))
    }
    if (this.#building !== bloom) return false
    this.#ready = bloom
    return true
  }
}

import { ignore, repeat } from '../base/async.ts'
import { detached, type Cancel } from '../base/clock.ts'
import { ALL_CACHES } from '../coherence/marks.ts'
import type { LogRecord } from '../coherence/record.ts'
import type { Follower } from '../coherence/view.ts'
import { LEASE_MS, type StoreListener } from '../store/port.ts'
import type { Runtime } from './runtime.ts'

export interface LogListener {
  record(record: LogRecord): void
  /** Records were skipped, or the epoch changed. */
  gap(): void
}

const RENEW_EVERY_MS = LEASE_MS / 4

/** A script that ends without `close()` would otherwise stay listed, and delay the next writer by a lease. */
const listed = new Set<Membership>()
const leaveAll = (): void => listed.forEach((membership) => void membership.leave())

/** This instance's part in the fleet: it renews the L1 lease, and passes what the log says to the definitions. */
export class Membership implements StoreListener, Follower {
  readonly #runtime: Runtime
  readonly #listeners = new Set<LogListener>()
  #wanted = false
  #busy = false
  #stopTicking: Cancel | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  start(): void {
    this.#stopTicking = repeat(this.#runtime.clock, RENEW_EVERY_MS, () => this.#tick())
  }

  async stop(): Promise<void> {
    this.#stopTicking?.()
    this.#wanted = false
    await this.leave()
  }

  join(): void {
    this.#wanted = true
    detached(() => this.#runtime.view.join())
    if (this.#runtime.redis === undefined) return
    if (listed.size === 0) process.on('beforeExit', leaveAll)
    listed.add(this)
  }

  async leave(): Promise<void> {
    if (listed.delete(this) && listed.size === 0) process.off('beforeExit', leaveAll)
    this.#busy = true
    await this.#runtime.view.leave()
    this.#busy = false
  }

  follow(listener: LogListener): Cancel {
    this.#listeners.add(listener)
    this.join()
    return () => void this.#listeners.delete(listener)
  }

  up(): void {
    const runtime = this.#runtime
    runtime.up = true
    runtime.events.emit('connection', { up: true })
    this.#tick()
    for (const space of runtime.spaces.values()) space.introduce()
  }

  down(error: Error): void {
    const runtime = this.#runtime
    if (!runtime.up || runtime.closed) return
    runtime.up = false
    runtime.events.emit('connection', { up: false, error })
    runtime.events.report(error)
  }

  forget(cache: string, id: string): void {
    this.#runtime.spaces.get(cache)?.forget(id)
  }

  forgetAll(cache: string): void {
    for (const space of this.#runtime.spaces.values())
      if (cache === ALL_CACHES || cache === space.name) space.forgetAll()
  }

  skipped(): void {
    for (const space of this.#runtime.spaces.values()) space.lostTrack()
    this.#tell((listener) => listener.gap())
  }

  outdated(cache: string): void {
    this.#runtime.spaces.get(cache)?.filter?.suspend()
  }

  applied(record: LogRecord): void {
    if (this.#listeners.size > 0) this.#tell((listener) => listener.record(record))
  }

  reset(epoch: string): void {
    const runtime = this.#runtime
    runtime.events.emit('reset', { epoch })
    this.#tell((listener) => listener.gap())
    runtime.clock.endOfTick(() => runtime.spaces.forEach((space) => space.introduce()))
  }

  due(): void {
    if (!this.#runtime.closed) this.#runtime.jobs.runDue()
  }

  #tell(call: (listener: LogListener) => void): void {
    for (const listener of this.#listeners) Promise.try(call, listener).catch(this.#runtime.events.report)
  }

  #tick(): void {
    const { view, backlog, closed } = this.#runtime
    if (this.#busy || closed) return
    if (this.#wanted && view.member === undefined) this.join()
    if (backlog.size > 0) void backlog.flush()
    this.#busy = true
    void view
      .sync()
      .catch(ignore)
      .then(() => (this.#busy = false))
  }
}

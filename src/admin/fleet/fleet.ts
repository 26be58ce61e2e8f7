import type { Runtime } from '../../cache/runtime.ts'
import { fleetTime } from '../time.ts'
import { History } from './history.ts'
import { NO_CACHE, STEP_MS, type Census, type Report } from './report.ts'
import { add, type Tally } from './tally.ts'

export const MINUTE_MS = 60_000
const HOUR_MS = 60 * MINUTE_MS
/** How long a step waits for its reports before it is shown. */
const GRACE_MS = 500
/** An instance that has been silent for this long is dead, and it is listed as such for a while. */
const DEAD_AFTER_MS = 10_000
const FORGET_AFTER_MS = 5 * MINUTE_MS
const MOST_INSTANCES = 1000

/** The last five minutes in detail, and the last hour in outline. */
export class Timeline {
  readonly fine = new History(STEP_MS, 5 * MINUTE_MS)
  readonly coarse = new History(30_000, HOUR_MS)
  latest = 0

  add(time: number, tally: Tally): void {
    this.latest = time
    this.fine.add(time, tally)
    this.coarse.add(time, tally)
  }
}

/** An instance, as its reports tell of it. */
export interface Peer {
  report: Report
  /** On this instance's monotonic clock. */
  heardAt: number
  /** How many reports in a row had a backlog. */
  backedUp: number
  dead: boolean
  timeline: Timeline
  caches: Map<string, History>
}

/** What this instance has heard of the fleet. All of it is in memory, so that polling it costs Redis nothing. */
export class Fleet {
  readonly peers = new Map<string, Peer>()
  readonly all = new Timeline()
  readonly caches = new Map<string, Timeline>()
  /** Those of the last hour, oldest first. */
  censuses: { time: number; census: Census }[] = []
  readonly #runtime: Runtime
  readonly #startedAt: number
  #deafUntil: number

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.#startedAt = this.#deafUntil = runtime.clock.now()
  }

  /** The end of the latest step whose reports are in. */
  get now(): number {
    return Math.floor((fleetTime(this.#runtime) - GRACE_MS) / STEP_MS) * STEP_MS
  }

  /** When this instance began to listen. */
  get since(): number {
    return fleetTime(this.#runtime) - (this.#runtime.clock.now() - this.#startedAt)
  }

  /** The last minute, or as much of it as was heard. */
  recent(history: History | undefined): [tally: Tally, ms: number] {
    const { now } = this
    const ms = Math.min(MINUTE_MS, Math.max(Math.ceil((now - this.since) / STEP_MS), 1) * STEP_MS)
    return [history?.sum(now - MINUTE_MS, now) ?? {}, ms]
  }

  get living(): Peer[] {
    return [...this.peers.values()].filter((peer) => !peer.dead)
  }

  hear(report: Report): void {
    const { id, time, census } = report
    if (!this.peers.has(id) && this.peers.size >= MOST_INSTANCES) return
    const peer = this.peers.getOrInsertComputed(id, () => {
      return { report, heardAt: 0, backedUp: 0, dead: false, timeline: new Timeline(), caches: new Map() }
    })
    peer.report = report
    peer.dead = false
    peer.heardAt = this.#runtime.clock.now()
    peer.backedUp = report.backlog > 0 ? peer.backedUp + 1 : 0

    const total: Tally = {}
    for (const [name, tally] of report.tallies) {
      add(total, tally)
      if (name === NO_CACHE) continue
      this.caches.getOrInsertComputed(name, () => new Timeline()).add(time, tally)
      peer.caches.getOrInsertComputed(name, () => new History(STEP_MS, MINUTE_MS)).add(time, tally)
    }
    peer.timeline.add(time, total)
    this.all.add(time, total)

    if (report.leaving) this.peers.delete(id)
    if (census === undefined) return
    this.censuses = [...this.censuses.filter((old) => old.time < time && old.time > time - HOUR_MS), { time, census }]
  }

  /** Notes who has died. `deaf` means that this instance was cut off or frozen, so their silence says nothing. */
  review(deaf: boolean): void {
    const now = this.#runtime.clock.now()
    if (deaf) this.#deafUntil = now
    for (const [id, peer] of this.peers) {
      peer.dead ||= now - Math.max(peer.heardAt, this.#deafUntil) > DEAD_AFTER_MS
      if (peer.dead && now - peer.heardAt > FORGET_AFTER_MS) this.peers.delete(id)
    }
    for (const [name, { latest }] of this.caches) if (this.now - latest > HOUR_MS) this.caches.delete(name)
  }
}

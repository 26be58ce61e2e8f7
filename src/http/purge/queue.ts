import { LEASE_MS } from '../../store/port.ts'
import type { Purge } from '../keys.ts'

/** A response whose first read is longer ago than this is not shared: the last repeat might come before it. */
export const SLOWEST_RESPONSE_MS = 7000

/**
 * The wait before each of a key's three purges. One purge is not enough: a request reads the old value, the change is
 * made and purged, and only then does the old response reach the edge. The second purge comes once every instance has
 * applied the change or lost its L1 lease, and catches ordinary responses. The third catches the slowest.
 */
const WAITS = [0, LEASE_MS + 250, SLOWEST_RESPONSE_MS + 1500]
/** Repeats fall due on a grid, so that they share requests. */
const GRID_MS = 250
/** How many requests' worth of keys may wait for each of the three purges before they give way to wider keys. */
const BACKLOGS = [25, 100, 100]

/** Stands for the log position of a purge that no record asked for. */
export const NO_POSITION = -1

export interface Job {
  readonly key: string
  readonly wider: string
  /** Reading the log from after this position brings the job back. */
  readonly after: number
  readonly round: number
  readonly due: number
}

/** The purges that are still owed to one edge. */
export class PurgeQueue {
  /** One map for each round, in the order in which its jobs fall due. */
  readonly #rounds = WAITS.map(() => new Map<string, Job>())
  readonly #maxKeys: number
  readonly #all: string

  /** `all` is the key that reaches every response. */
  constructor(maxKeys: number, all: string) {
    this.#maxKeys = maxKeys
    this.#all = all
  }

  /** How many keys wait for their first purge. */
  get unpurged(): number {
    return this.#rounds[0]!.size
  }

  /** When the next job is due, or `Infinity`. */
  get nextDue(): number {
    return Math.min(...this.#rounds.map((jobs) => jobs.values().next().value?.due ?? Infinity))
  }

  /** The position up to which nothing is owed, given that the log has been read up to `read`. */
  settled(read: number): number {
    let position = read
    for (const jobs of this.#rounds) for (const job of jobs.values()) position = Math.min(position, job.after)
    return position
  }

  /** Starts the key's purges anew, which also does for those that an earlier change is still owed. */
  add([key, wider]: Purge, after: number): void {
    for (const jobs of this.#rounds.slice(1)) jobs.delete(key)
    this.#put({ key, wider, after, round: 0, due: -Infinity })
  }

  /** Owes a purge of everything, and so nothing else. */
  addEverything(): void {
    for (const jobs of this.#rounds) jobs.clear()
    this.add([this.#all, this.#all], NO_POSITION)
  }

  /** One request's worth of due jobs, first purges first. They stay owed until `done`. */
  peek(now: number): Job[] {
    const batch: Job[] = []
    for (const jobs of this.#rounds) {
      for (const job of jobs.values()) {
        if (job.due > now || batch.length === this.#maxKeys) break
        batch.push(job)
      }
    }
    return batch
  }

  done(batch: readonly Job[], now: number): void {
    for (const job of batch) {
      const jobs = this.#rounds[job.round]!
      // The key changed again while the request was out, and that change is owed a purge of its own.
      if (jobs.get(job.key) !== job) continue
      jobs.delete(job.key)
      const round = job.round + 1
      const next = this.#rounds[round]
      if (next === undefined) continue
      const after = Math.min(job.after, next.get(job.key)?.after ?? Infinity)
      next.delete(job.key)
      this.#put({ ...job, after, round, due: Math.ceil((now + WAITS[round]!) / GRID_MS) * GRID_MS })
    }
  }

  #put(job: Job): void {
    const jobs = this.#rounds[job.round]!.set(job.key, job)
    const limit = BACKLOGS[job.round]! * this.#maxKeys
    if (jobs.size <= limit) return
    this.#widen(jobs, (each) => each.wider, job)
    if (jobs.size > limit / 2) this.#widen(jobs, () => this.#all, job)
  }

  /** Replaces the jobs of one round by wider ones, which are due with its latest job. */
  #widen(jobs: Map<string, Job>, widerOf: (job: Job) => string, { round, due }: Job): void {
    const groups = Map.groupBy(jobs.values(), widerOf)
    jobs.clear()
    for (const [key, group] of groups) {
      const after = group.reduce((least, job) => Math.min(least, job.after), Infinity)
      jobs.set(key, { key, wider: key, after, round, due })
    }
  }
}

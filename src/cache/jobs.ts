import { ignore } from '../base/async.ts'
import { batched } from '../base/batcher.ts'
import { CorruptEntryError } from '../base/errors.ts'
import type { Notice } from '../coherence/announcer.ts'
import { holdMark } from '../coherence/marks.ts'
import type { Runtime } from './runtime.ts'

/** An intent that is not renewed for this long is taken for dead. With one renewal's wait, that is within 3 s. */
const INTENT_MS = 2000
/** How long the key of a dead `write` stays unstorable. */
export const HOLD_MS = 30_000
const TAKE = { limit: 100, hide: 2000 }
const GROUPS_PER_JOB = 100
const BATCH = 200

/** Stored as JSON. `stamp` makes each job's text unique. */
interface Job {
  format: 1
  stamp: string
  kind: 'again' | 'intent'
  groups: Notice[][]
}

/** Invalidations that wait in Redis, so that they happen even if their instance dies. */
export class Jobs {
  readonly #runtime: Runtime
  readonly #add: (job: readonly [text: string, delay: number]) => Promise<unknown>
  readonly #finish: (text: string) => Promise<unknown>
  #running = false

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.#add = batched(runtime.clock, BATCH, (add) => runtime.store.jobs({ add }))
    this.#finish = batched(runtime.clock, BATCH, (done) => runtime.store.jobs({ done }))
  }

  async repeat(groups: Notice[][], delay: number): Promise<void> {
    const added: Promise<unknown>[] = []
    for (let start = 0; start < groups.length; start += GROUPS_PER_JOB) {
      added.push(this.#add([this.#format('again', groups.slice(start, start + GROUPS_PER_JOB)), delay]))
    }
    await Promise.all(added)
  }

  /** Records that a write is under way, and keeps saying so. The result ends that, and if `done`, withdraws it. */
  async intend(notices: Notice[]): Promise<(done: boolean) => Promise<void>> {
    const { heartbeats } = this.#runtime
    const text = this.#format('intent', [notices])
    let renewing = this.#add([text, INTENT_MS])
    await renewing
    const renew = (): void => {
      renewing = this.#add([text, INTENT_MS]).catch(ignore)
      beat = heartbeats.start(renew)
    }
    let beat = heartbeats.start(renew)
    return async (done) => {
      heartbeats.stop(beat)
      await renewing
      if (done) await this.#finish(text)
    }
  }

  runDue(): void {
    if (this.#running) return
    this.#running = true
    this.#runtime.background(this.#runtime.changes.track(this.#runDue()).finally(() => (this.#running = false)))
  }

  #format(kind: Job['kind'], groups: Notice[][]): string {
    return JSON.stringify({ format: 1, stamp: this.#runtime.stamp(), kind, groups } satisfies Job)
  }

  async #runDue(): Promise<void> {
    let taken: string[]
    do {
      taken = await this.#runtime.store.jobs({ take: TAKE })
      await Promise.all(taken.map((text) => this.#run(text)))
    } while (taken.length === TAKE.limit && !this.#runtime.closed)
  }

  async #run(text: string): Promise<void> {
    const { invalidator, view, events } = this.#runtime
    const job = await Promise.try(() => JSON.parse(text) as Partial<Job> | null).catch(ignore)
    // One of a later format is left to an instance that knows it.
    if ((job?.format ?? 0) > 1) return
    if (!Array.isArray(job?.groups)) events.report(new CorruptEntryError('A delayed invalidation was unreadable.'))
    else if (job.kind === 'again') await invalidator.announce(job.groups, false)
    else {
      const until = view.storeTime() + HOLD_MS
      const held = job.groups.map((group) => {
        const last = group.at(-1)!
        return group.with(-1, { ...last, mark: holdMark(last.remove!, until) })
      })
      await invalidator.announce(held, false)
      // A fill that passed before the hold was heard of must be gone when the hold ends.
      await this.repeat(job.groups, HOLD_MS - 1000)
    }
    await this.#finish(text)
  }
}

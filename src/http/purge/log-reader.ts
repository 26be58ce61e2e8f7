import { coalesced } from '../../base/async.ts'
import type { Runtime } from '../../cache/runtime.ts'
import { parseRecord } from '../../coherence/record.ts'
import type { EdgeKeys } from '../keys.ts'
import { NO_POSITION, type PurgeQueue } from './queue.ts'

/** What is kept in Redis: every change up to this position has had all its purges. */
interface Checkpoint {
  format: 1
  epoch: string
  position: number
}

/** Losing the checkpoint costs one purge of everything. */
const CHECKPOINT_TTL_MS = 30 * 86_400_000
const RENEW_CHECKPOINT_MS = 86_400_000

/** Turns the fleet's log into purges, from where the last purger of this edge left off. */
export class LogReader {
  readonly #runtime: Runtime
  readonly #record: string
  readonly #keys: EdgeKeys
  readonly #queue: PurgeQueue
  readonly #reachesEdge: (cache: string) => boolean
  /** No epoch is `''`, so that without a checkpoint the first read finds a gap. */
  #epoch = ''
  #position = 0
  #saved = { epoch: '', position: 0, at: -Infinity }

  constructor(
    runtime: Runtime,
    record: string,
    keys: EdgeKeys,
    queue: PurgeQueue,
    reachesEdge: (cache: string) => boolean,
  ) {
    this.#runtime = runtime
    this.#record = record
    this.#keys = keys
    this.#queue = queue
    this.#reachesEdge = reachesEdge
  }

  async restore(): Promise<void> {
    const saved = await this.#runtime.records.read<Partial<Checkpoint>>(this.#record)
    if (saved?.format !== 1 || typeof saved.epoch !== 'string' || !Number.isSafeInteger(saved.position)) return
    if (saved.position! > NO_POSITION) [this.#epoch, this.#position] = [saved.epoch, saved.position!]
  }

  /** Queues the purges of every record that was appended before this call. */
  readonly read = coalesced(async () => {
    const { view } = this.#runtime
    // Only a member is given records, and their absence must not be taken for a gap.
    while (view.member !== undefined) {
      const { epoch, position, records } = await view.history(this.#epoch, this.#position)
      if (records === null) {
        this.#queue.addEverything()
        ;[this.#epoch, this.#position] = [epoch, position]
      }
      for (const record of records?.map(parseRecord) ?? []) {
        for (const purge of this.#keys.ofRecord(record, this.#reachesEdge)) this.#queue.add(purge, this.#position)
        this.#position = record.position
      }
      if (this.#position >= position) return
    }
  })

  /** Two purgers may overlap. Whichever writes last, what it says is true. */
  readonly save = coalesced(async () => {
    const next = { epoch: this.#epoch, position: this.#queue.settled(this.#position), at: this.#runtime.clock.now() }
    const { epoch, position, at } = this.#saved
    if (next.epoch === '') return
    if (next.epoch === epoch && next.position === position && next.at - at < RENEW_CHECKPOINT_MS) return
    const checkpoint: Checkpoint = { format: 1, epoch: next.epoch, position: next.position }
    await this.#runtime.records.update(this.#record, CHECKPOINT_TTL_MS, () => checkpoint)
    this.#saved = next
  })
}

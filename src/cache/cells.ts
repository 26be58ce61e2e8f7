import { Batcher } from '../base/batcher.ts'
import { CorruptEntryError, StoreError } from '../base/errors.ts'
import { stampOf, type Swap } from '../store/port.ts'
import { NONE } from './entry.ts'
import type { Runtime } from './runtime.ts'

/** What one Redis key held at one step. Every mark confirmed before that step has been applied. */
export interface Cell {
  readonly key: string
  readonly text: string | null
  readonly lineage: string
  /** Whether the step was a swap that took place. */
  readonly done: boolean
  readonly step: Step
}

/** One round trip, shared by the cells of a batch. */
export interface Step {
  /** The runtime's `sequence` when it left. */
  readonly sequence: number
  /** The view's `continuity` when it left. */
  readonly continuity: number
  /** When it came back. */
  now: number
  /** Higher than any version that the cells hold. Only a swap draws one. */
  version: number
}

export interface Question {
  readonly redisKey: string
  answered(cell: Cell): void
  failed(error: unknown): void
}

interface Change {
  swap: Swap
  seen: string | null
  resolve: (cell: Cell) => void
  reject: (error: unknown) => void
}

/** Small enough that Redis works on one batch while this process parses another. */
export const READ_BATCH = 50
const SWAP_BATCH_BYTES = 1 << 20
/** Each failed attempt means that another writer succeeded. */
const MOST_ATTEMPTS = 1000
const NO_STEP: Step = Object.freeze({ sequence: 0, continuity: -1, now: 0, version: 0 })

/** Assumes that the key is missing, which saves the read when it is. */
export function guess(key: string): Cell {
  return { key, text: null, lineage: NONE, done: false, step: NO_STEP }
}

export function isGuess(cell: Cell): boolean {
  return cell.step === NO_STEP
}

/** Bounds a compare-and-swap loop. */
export function checkAttempt(attempt: number): void {
  if (attempt > MOST_ATTEMPTS)
    throw new StoreError(`Other writers changed one key first, ${MOST_ATTEMPTS} times in a row.`)
}

/** Reads and swaps single keys, in batches. */
export class Cells {
  readonly #runtime: Runtime
  readonly #reads: Batcher<Question>
  readonly #writes: Batcher<Change>
  /** Apart from the writes, so that they pass on a full Redis. */
  readonly #removals: Batcher<Change>
  readonly #leastWeight: number

  constructor(runtime: Runtime, swapBatch: number) {
    this.#runtime = runtime
    this.#leastWeight = SWAP_BATCH_BYTES / swapBatch
    this.#reads = new Batcher(runtime.clock, READ_BATCH, (questions) => this.#read(questions))
    this.#writes = new Batcher(runtime.clock, SWAP_BATCH_BYTES, (changes) => this.#swap(changes))
    this.#removals = new Batcher(runtime.clock, SWAP_BATCH_BYTES, (changes) => this.#swap(changes))
  }

  /** `read` without a promise, for the path of an L2 hit. Neither callback may throw. */
  ask(question: Question): void {
    this.#reads.add(question)
  }

  read(redisKey: string): Promise<Cell> {
    return new Promise((answered, failed) => this.ask({ redisKey, answered, failed }))
  }

  /** Stores `value`, or removes the key for `null`, if it still holds what `cell` saw. Returns what it holds now. */
  swap(cell: Cell, value: string | null, ttl: number): Promise<Cell> {
    return this.#change({ key: cell.key, expect: stampOf(cell.text), value, ttl }, cell.text)
  }

  /** A read that also draws a version: a swap that expects a stamp which nobody has. */
  probe(key: string): Promise<Cell> {
    return this.#change({ key, expect: NONE, value: null, ttl: 1 }, null)
  }

  #change(swap: Swap, seen: string | null): Promise<Cell> {
    const batcher = swap.value === null ? this.#removals : this.#writes
    const weight = Math.max(swap.value?.length ?? 0, this.#leastWeight)
    return new Promise((resolve, reject) => batcher.add({ swap, seen, resolve, reject }, weight))
  }

  #depart(): Step {
    return { sequence: ++this.#runtime.sequence, continuity: this.#runtime.view.continuity, now: 0, version: 0 }
  }

  async #read(questions: Question[]): Promise<void> {
    const { view, store, clock } = this.#runtime
    let step, reply
    try {
      // Under a live L1 lease every confirmed mark is known. Without one, the head tells.
      const trusted = view.trusted
      if (!trusted) await view.prepare()
      step = this.#depart()
      reply = await store.read(
        questions.map((question) => question.redisKey),
        !trusted,
      )
      if (!trusted) await view.catchUp(reply.head)
    } catch (error) {
      for (const question of questions) question.failed(error)
      return
    }
    step.now = clock.now()
    const { values, lineages } = reply
    for (let i = 0; i < questions.length; i++) {
      const question = questions[i]!
      question.answered({ key: question.redisKey, text: values[i]!, lineage: lineages[i]!, done: false, step })
    }
  }

  async #swap(changes: Change[]): Promise<void> {
    const { view, store, clock, events } = this.#runtime
    try {
      const preparing = view.prepare()
      if (preparing !== undefined) await preparing
      const step = this.#depart()
      const reply = await store.swap(changes.map((change) => change.swap))
      const catchingUp = view.catchUp(reply.head)
      if (catchingUp !== undefined) await catchingUp
      step.now = clock.now()
      step.version = reply.version
      for (const index of reply.garbage) {
        const { swap, seen } = changes[index]!
        if (seen === null) events.report(new CorruptEntryError(`${swap.key} held foreign data, which was replaced.`))
      }
      for (let i = 0; i < changes.length; i++) {
        const { swap, resolve } = changes[i]!
        const done = reply.done[i]!
        resolve({ key: swap.key, text: done ? swap.value : reply.values[i]!, lineage: reply.lineages[i]!, done, step })
      }
    } catch (error) {
      for (const change of changes) change.reject(error)
    }
  }
}

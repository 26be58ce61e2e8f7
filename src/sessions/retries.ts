import { sleep, type Cancel } from '../base/clock.ts'
import { messageOf, NotConfirmedError, StoreError } from '../base/errors.ts'
import type { Runtime } from '../cache/runtime.ts'
import { JournalError } from './journal.ts'

/** How long the caller waits before it is told. */
const PATIENCE_MS = 5000
const FIRST_PAUSE_MS = 25
const LONGEST_PAUSE_MS = 500
const MOST_DEBTS = 10_000
const DEBTS_AT_ONCE = 100

/** A revocation. Delivering it again does no harm. */
export interface Debt {
  /** The hashed name of the session or the user. */
  readonly subject: string
  /** The id of a session that it must not end. */
  spared: string | undefined
  deliver(): Promise<void>
}

const isPassing = (error: unknown): boolean =>
  error instanceof StoreError || error instanceof NotConfirmedError || error instanceof JournalError

/** Delivers revocations: first while the caller waits, and then for as long as the process lives. */
export class Retries {
  readonly #runtime: Runtime
  readonly #name: string
  readonly #owed = new Map<string, Debt>()
  #cancel: Cancel | undefined
  #closed = false

  constructor(runtime: Runtime, name: string) {
    this.#runtime = runtime
    this.#name = name
    runtime.onClose(() => this.#close())
  }

  get owing(): boolean {
    return this.#owed.size > 0
  }

  /** Whether a revocation of `subject` that would end the session `id` is still to be delivered. */
  owes(subject: string, id: string): boolean {
    const debt = this.#owed.get(subject)
    return debt !== undefined && debt.spared !== id
  }

  async settle(subject: string): Promise<void> {
    const debt = this.#owed.get(subject)
    if (debt) await this.#pay(debt)
  }

  async confirm(debt: Debt): Promise<void> {
    const { clock } = this.#runtime
    const deadline = clock.now() + PATIENCE_MS
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      try {
        return await debt.deliver()
      } catch (cause) {
        if (!isPassing(cause)) throw cause
        if (this.#closed || clock.now() >= deadline) {
          const outlook = this.#owe(debt) ? 'It is retried while this process lives' : 'It is not retried: call again'
          const message = `A revocation in '${this.#name}' is not confirmed. ${outlook}. The cause: ${messageOf(cause)}`
          throw new NotConfirmedError(message, { cause })
        }
      }
      await sleep(clock, pause)
    }
  }

  #owe(debt: Debt): boolean {
    const earlier = this.#owed.get(debt.subject)
    if (this.#closed || (!earlier && this.#owed.size >= MOST_DEBTS)) return false
    if (earlier && earlier.spared !== debt.spared) debt.spared = undefined
    this.#owed.set(debt.subject, debt)
    this.#cancel ??= this.#later()
    return true
  }

  #later(): Cancel {
    return this.#runtime.clock.background(LONGEST_PAUSE_MS, () => {
      void this.#payAll().then(() => (this.#cancel = this.owing && !this.#closed ? this.#later() : undefined))
    })
  }

  /** Stops at the first failure, which spares a struggling database the rest. */
  async #payAll(): Promise<void> {
    while (this.owing) {
      const debts = this.#owed.values().take(DEBTS_AT_ONCE).toArray()
      const outcomes = await Promise.allSettled(debts.map((debt) => this.#pay(debt)))
      if (outcomes.some(({ status }) => status === 'rejected')) return
    }
  }

  async #pay(debt: Debt): Promise<void> {
    await debt.deliver()
    if (this.#owed.get(debt.subject) === debt) this.#owed.delete(debt.subject)
  }

  async #close(): Promise<void> {
    this.#closed = true
    this.#cancel?.()
    await this.#payAll()
    if (!this.owing) return
    const message = `${this.#owed.size} revocations in '${this.#name}' were never confirmed. Those sessions may be live.`
    this.#runtime.events.report(new NotConfirmedError(message))
  }
}

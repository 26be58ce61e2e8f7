import { StoreError } from '../base/errors.ts'
import type { Journal } from './journal.ts'
import type { Keeper } from './keeper.ts'
import type { SessionRecord, Settings } from './ledger.ts'
import { Retries, type Debt } from './retries.ts'
import type { UserId } from './types.ts'

/** Ends sessions: in the journal, then in Redis, then in every L1. */
export class Revoker {
  readonly #keeper: Keeper
  readonly #journal: Journal | undefined
  readonly #retries: Retries

  constructor(keeper: Keeper, { name, journal }: Settings) {
    this.#keeper = keeper
    this.#journal = journal
    this.#retries = new Retries(keeper.runtime, name)
  }

  /** Whether this instance is still trying to revoke the session. */
  isOwed({ id, userId }: { id: string; userId: UserId | undefined }): boolean {
    const retries = this.#retries
    if (!retries.owing) return false
    if (retries.owes(this.#keeper.ledger.vault.subjectOf(id), id)) return true
    return userId !== undefined && retries.owes(this.#keeper.ledger.subjectOfUser(userId), id)
  }

  /** Delivers what is owed to a user now, so that it cannot end a session that is made afterwards. */
  async settle(userId: UserId): Promise<void> {
    if (this.#retries.owing) await this.#retries.settle(this.#keeper.ledger.subjectOfUser(userId))
  }

  revoke(id: string): Promise<void> {
    const { vault } = this.#keeper.ledger
    const subject = vault.subjectOf(id)
    const deliver = this.#journaled(subject, async () => {
      const { lineage } = await vault.remove(subject)
      await this.#keeper.drop(id)
      assertSame(lineage, await vault.lineageOf(subject))
    })
    return this.#retries.confirm({ subject, spared: undefined, deliver })
  }

  revokeAll(userId: UserId, except: string | undefined): Promise<void> {
    const { ledger, runtime } = this.#keeper
    const subject = ledger.subjectOfUser(userId)
    let spared: SessionRecord | undefined
    const end = this.#journaled(subject, async (entry) => {
      const { previous, lineage } = await ledger.users.end(subject, spared, entry)
      const erased = previous && ledger.erase(userId, previous, spared?.id).catch(runtime.events.report)
      await runtime.invalidator.invalidate({ tags: [tagOf(subject)] }, {}, true)
      assertSame(lineage, await ledger.users.vault.lineageOf(subject))
      await erased
    })
    const debt: Debt = {
      subject,
      spared: except,
      deliver: async () => {
        // After a failover this recovers both records, which the new entry in the journal would prevent.
        spared = debt.spared === undefined ? undefined : await ledger.find(debt.spared).catch(() => undefined)
        await end()
      },
    }
    return this.#retries.confirm(debt)
  }

  /**
   * A revocation counts only if the journal had it before Redis did. While the journal is down the session is ended in
   * Redis all the same, and the whole is tried again.
   */
  #journaled(subject: string, revoke: (entry: string | undefined) => Promise<void>): () => Promise<void> {
    let entry: string | undefined
    return async () => {
      await this.#keeper.ready()
      try {
        entry ??= await this.#journal?.add(subject, this.#keeper.ledger.now)
      } finally {
        await revoke(entry)
      }
    }
  }
}

/** What a user's sessions are tagged with in L1. */
export function tagOf(userSubject: string): string {
  return `session-user:${userSubject}`
}

/** The removal may have gone to a primary that was already replaced. */
function assertSame(lineage: string, lineageNow: string): void {
  if (lineage !== lineageNow) throw new StoreError('Redis changed its primary during the revocation.')
}

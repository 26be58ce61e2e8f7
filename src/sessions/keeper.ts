import { StoreError } from '../base/errors.ts'
import { defineLocal, type Cache } from '../cache/cache.ts'
import { runtimeOf, type Runtime } from '../cache/runtime.ts'
import type { LoadContext } from '../cache/types.ts'
import { agree } from './agree.ts'
import type { Journal } from './journal.ts'
import { Ledger, type SessionRecord, type Settings } from './ledger.ts'
import { Retries, type Debt } from './retries.ts'
import { copyOfText, credentialOf, type Credential } from './token.ts'
import type { Session, UserId } from './types.ts'

/** An evicted or expired record is noticed within this time. A revocation does not wait for it. */
const LONGEST_IN_L1_MS = 300_000
const SESSIONS_IN_L1 = 100_000

/** What L1 holds of a session. */
interface Checked {
  digest: string
  session: Session<unknown, UserId | undefined>
}

export function publicOf({ id, userId, data, createdAt, activeAt, expiresAt }: SessionRecord): Checked['session'] {
  return {
    id,
    userId,
    data,
    createdAt: new Date(createdAt),
    activeAt: new Date(activeAt),
    expiresAt: new Date(expiresAt),
  }
}

/**
 * The ledger with an L1 in front. Every change is made in the ledger first and then invalidated, so P1 and P2 carry
 * over: once it resolves, no instance has the old session in its L1, and no slow check can put it there.
 */
export class Keeper {
  readonly ledger: Ledger
  readonly runtime: Runtime
  readonly #journal: Journal | undefined
  readonly #retries: Retries
  readonly #l1
  /** It only saves the hashing. Whether the session still lives is asked every time. */
  readonly #passed = new Map<unknown, Credential>()

  constructor(cache: Cache, settings: Settings) {
    const runtime = runtimeOf(cache)
    this.runtime = runtime
    this.ledger = new Ledger(runtime, settings)
    this.#journal = settings.journal
    this.#l1 = defineLocal<string, Checked | undefined>(cache, {
      name: settings.name,
      ttl: `${LONGEST_IN_L1_MS}ms`,
      jitter: 0,
      encrypt: runtime.keyring !== undefined,
      l1: { maxEntries: SESSIONS_IN_L1 },
      limit: { concurrency: 1024 },
    })
    this.#retries = new Retries(runtime, settings.name)
  }

  ready(): Promise<void> {
    return agree(this.#l1)
  }

  /** Hashing a token costs more than the rest of a warm check, so one that has passed is known by sight. */
  checkToken(token: unknown): Promise<Checked['session'] | undefined> {
    const passed = this.#passed.get(token)
    if (passed !== undefined) return this.check(passed)
    const credential = credentialOf(token)
    if (credential === undefined) return Promise.resolve(undefined)
    return this.check(credential).then((session) => {
      if (session === undefined) return undefined
      if (this.#passed.size >= SESSIONS_IN_L1) this.#passed.clear()
      this.#passed.set(copyOfText(token as string), credential)
      return session
    })
  }

  check(credential: Credential): Promise<Checked['session'] | undefined> {
    const { id, digest } = credential
    const warm = this.#l1.peek(id)
    if (warm !== undefined) return Promise.resolve(this.#accept(credential, warm))
    const load = (_: string, context: LoadContext) => this.#load(id, digest, context)
    return this.#l1.get(id, { load }).then((checked) => checked && this.#accept(credential, checked))
  }

  /** The live session, as Redis has it now. */
  async find(credential: Credential | undefined): Promise<SessionRecord | undefined> {
    if (credential === undefined) return undefined
    await this.ready()
    const found = await this.ledger.find(credential.id)
    return found?.digest === credential.digest && !this.isOwed(found) ? found : undefined
  }

  /** Whether this instance is still trying to revoke the session. */
  isOwed({ id, userId }: { id: string; userId: UserId | undefined }): boolean {
    const retries = this.#retries
    if (!retries.owing) return false
    if (retries.owes(this.ledger.vault.subjectOf(id), id)) return true
    return userId !== undefined && retries.owes(this.ledger.subjectOfUser(userId), id)
  }

  /** Comes before a session is given to a user. */
  async admit(userId: UserId | undefined): Promise<void> {
    await this.ready()
    if (userId !== undefined && this.#retries.owing) await this.#retries.settle(this.ledger.subjectOfUser(userId))
  }

  /** Tells the fleet of a change to a session. One that failed may have happened, so that is told too. */
  async publish(id: string, change: Promise<SessionRecord | undefined>): Promise<SessionRecord | undefined> {
    const changed = await change.catch((error: unknown) => {
      this.runtime.background(this.#drop(id))
      throw error
    })
    if (changed) await this.#drop(id)
    return changed
  }

  revoke(id: string): Promise<void> {
    const { vault } = this.ledger
    const subject = vault.subjectOf(id)
    const deliver = this.#journaled(subject, async () => {
      const { lineage } = await vault.remove(subject)
      await this.#drop(id)
      assertSame(lineage, await vault.lineageOf(subject))
    })
    return this.#retries.confirm({ subject, spared: undefined, deliver })
  }

  revokeAll(userId: UserId, except: string | undefined): Promise<void> {
    const { ledger } = this
    const subject = ledger.subjectOfUser(userId)
    let spared: SessionRecord | undefined
    const end = this.#journaled(subject, async (entry) => {
      const { previous, lineage } = await ledger.users.end(subject, spared, entry)
      const erased = previous && ledger.erase(userId, previous, spared?.id).catch(this.runtime.events.report)
      await this.runtime.invalidator.invalidate({ tags: [tagOf(subject)] }, {}, true)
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

  #accept(credential: Credential, { digest, session }: Checked): Checked['session'] | undefined {
    if (digest !== credential.digest) return undefined
    // The very same string is compared without being read.
    credential.digest = digest
    return this.#retries.owing && this.isOwed(session) ? undefined : session
  }

  /** Not the public call, whose `change` event would put every save of a session into the audit. */
  #drop(id: string): Promise<unknown> {
    return this.runtime.invalidator.invalidate({ cache: this.#l1.name, keys: [id] }, {}, true)
  }

  /**
   * A revocation counts only if the journal had it before Redis did. While the journal is down the session is ended in
   * Redis all the same, and the whole is tried again.
   */
  #journaled(subject: string, revoke: (entry: string | undefined) => Promise<void>): () => Promise<void> {
    let entry: string | undefined
    return async () => {
      await this.ready()
      try {
        entry ??= await this.#journal?.add(subject, this.ledger.now)
      } finally {
        await revoke(entry)
      }
    }
  }

  /** L1 keeps a session until its next use has to be written down, so that a hit needs no timer of its own. */
  async #load(id: string, digest: string, context: LoadContext): Promise<Checked | undefined> {
    const { ledger } = this
    await this.ready()
    let session = await ledger.find(id)
    // Made-up tokens must not push real sessions out of L1.
    if (!session) return void context.skipCache()
    if (session.digest === digest && ledger.touchAt(session) <= ledger.now) {
      // A full Redis may refuse it. The session is live all the same.
      session = (await ledger.touch(session).catch(this.runtime.events.report)) ?? session
    }
    const keep = Math.floor(Math.min(ledger.touchAt(session), session.until) - ledger.now)
    if (keep < 1) context.skipCache()
    else if (keep < LONGEST_IN_L1_MS) context.setTtl(`${keep}ms`)
    if (session.userId !== undefined) context.addTags(tagOf(ledger.subjectOfUser(session.userId)))
    return { digest: session.digest, session: publicOf(session) }
  }
}

function tagOf(userSubject: string): string {
  return `session-user:${userSubject}`
}

/** The removal may have gone to a primary that was already replaced. */
function assertSame(lineage: string, lineageNow: string): void {
  if (lineage !== lineageNow) throw new StoreError('Redis changed its primary during the revocation.')
}

import { defineLocal, type Cache } from '../cache/cache.ts'
import { runtimeOf, type Runtime } from '../cache/runtime.ts'
import type { LoadContext } from '../cache/types.ts'
import { agree } from './agree.ts'
import { Ledger, type SessionRecord, type Settings } from './ledger.ts'
import { Revoker, tagOf } from './revoker.ts'
import type { Credential } from './token.ts'
import type { Session, UserId } from './types.ts'

/** An evicted or expired record is noticed within this time. A revocation does not wait for it. */
const LONGEST_IN_L1_MS = 300_000
export const SESSIONS_IN_L1 = 100_000

/** The stores for middleware also keep sessions that have no user. */
export type AnySession = Session<unknown, UserId | undefined>

/** What L1 holds of a session. */
interface Checked {
  digest: string
  session: AnySession
}

export function publicOf({ id, userId, data, createdAt, activeAt, expiresAt }: SessionRecord): AnySession {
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
  readonly revoker: Revoker
  readonly #l1

  constructor(cache: Cache, settings: Settings) {
    const runtime = runtimeOf(cache)
    this.runtime = runtime
    this.ledger = new Ledger(runtime, settings)
    this.#l1 = defineLocal<string, Checked | undefined>(cache, {
      name: settings.name,
      ttl: `${LONGEST_IN_L1_MS}ms`,
      jitter: 0,
      encrypt: runtime.keyring !== undefined,
      l1: { maxEntries: SESSIONS_IN_L1 },
      limit: { concurrency: 1024 },
    })
    this.revoker = new Revoker(this, settings)
  }

  ready(): Promise<void> {
    return agree(this.#l1)
  }

  check(credential: Credential): Promise<AnySession | undefined> {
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
    return found?.digest === credential.digest && !this.revoker.isOwed(found) ? found : undefined
  }

  /** Comes before a session is given to a user. */
  async admit(userId: UserId | undefined): Promise<void> {
    await this.ready()
    if (userId !== undefined) await this.revoker.settle(userId)
  }

  /** Tells the fleet of a change to a session. One that failed may have happened, so that is told too. */
  async publish(id: string, change: Promise<SessionRecord | undefined>): Promise<SessionRecord | undefined> {
    const changed = await change.catch((error: unknown) => {
      this.runtime.background(this.drop(id))
      throw error
    })
    if (changed) await this.drop(id)
    return changed
  }

  /** Not the public call, whose `change` event would put every save of a session into the audit. */
  drop(id: string): Promise<unknown> {
    return this.runtime.invalidator.invalidate({ cache: this.#l1.name, keys: [id] }, {}, true)
  }

  #accept(credential: Credential, { digest, session }: Checked): AnySession | undefined {
    if (digest !== credential.digest) return undefined
    // The very same string is compared without being read.
    credential.digest = digest
    return this.revoker.isOwed(session) ? undefined : session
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

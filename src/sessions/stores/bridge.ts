import { isDeepStrictEqual } from 'node:util'
import { InputError } from '../../base/errors.ts'
import { keyId } from '../../values/keys.ts'
import { checkOptions } from '../../values/options.ts'
import { checker, type Check } from '../checker.ts'
import { checkUserId, storable } from '../input.ts'
import type { Keeper } from '../keeper.ts'
import { sameUser } from '../ledger.ts'
import { keeperOf, type Sessions } from '../sessions.ts'
import { credentialFor } from '../token.ts'
import type { UserId } from '../types.ts'
import { copyOf, expiryOf, isAlike, type Json } from './json.ts'

export interface StoreOptions<Session> {
  /** Who is logged in, if anyone: `(session) => session.passport?.user`. It is what `revokeAll` and `list` go by. */
  userId: (session: Session) => UserId | null | undefined
}

/** What a stored session was when a request read it. */
export interface Reading {
  readonly id: string
  /** As `ownerOf` gives it. */
  readonly owner: string
  /** Of its cookie. */
  readonly expiry: number
}

/** Keeps a middleware's sessions, which it names itself, among those of `defineSessions`. */
export class Bridge<Session> {
  readonly #sessions: Sessions
  readonly #keeper: Keeper
  readonly #check: Check<string>
  /** By the data in L1, so that it is worked out once and not at every request. */
  readonly #readings = new WeakMap<Json, Reading>()
  readonly #userId: StoreOptions<Session>['userId']

  constructor(sessions: Sessions<any, any>, options: StoreOptions<Session>) {
    this.#keeper = keeperOf(sessions)
    checkOptions(options, ['userId'], 'the session store')
    if (typeof options?.userId !== 'function') {
      throw new InputError(
        'The session store needs userId, or revokeAll would find no session. ' +
          'Example: { userId: (session) => session.userId }',
      )
    }
    this.#sessions = sessions
    this.#check = checker(this.#keeper, credentialFor)
    this.#userId = options.userId
  }

  idOf(storeId: string): string {
    return credentialFor(storeId).id
  }

  /** The session's user as a text to compare, which is empty if there is none. */
  ownerOf(json: Json): string {
    const userId = this.#userOf(json)
    return userId === undefined ? '' : keyId(userId)
  }

  /**
   * A copy that the request may change, after `mark` has noted in it what it was. The middleware dates its cookies by
   * this process's wall clock.
   */
  async read(storeId: string, mark: (json: Json, reading: Reading) => void): Promise<Json | null> {
    const session = await this.#check(storeId)
    if (session === undefined) return null
    const stored = session.data as Json
    let reading = this.#readings.get(stored)
    if (reading === undefined) {
      reading = { id: session.id, owner: this.ownerOf(stored), expiry: expiryOf(stored) }
      this.#readings.set(stored, reading)
    }
    if (!(reading.expiry > Date.now())) return null
    const json = copyOf(stored) as Json
    mark(json, reading)
    return json
  }

  /** Tells whether the id was free. */
  async insert(storeId: string, json: Json): Promise<boolean> {
    const { id, digest } = credentialFor(storeId)
    const contents = { digest, userId: this.#userOf(json), data: storable(json) }
    await this.#keeper.admit(contents.userId)
    return (await this.#keeper.ledger.insert(id, contents)) !== undefined
  }

  /** Replaces a live session with what `next` makes of it. Tells whether it did: `next` refuses with `undefined`. */
  async replace(storeId: string, next: (stored: Json) => Json | undefined): Promise<boolean> {
    const keeper = this.#keeper
    const checked = (await this.#check(storeId))?.data as Json | undefined
    const wanted = checked && next(checked)
    if (!wanted) return false
    if (isAlike(checked, wanted)) return true

    const found = await keeper.find(credentialFor(storeId))
    if (!found) return false
    const userId = this.#userOf(wanted)
    if (sameUser(userId, found.userId)) {
      const amended = keeper.ledger.amend(found, (current) => {
        const json = next(current.data as Json)
        return json && sameUser(this.#userOf(json), current.userId) ? { data: storable(json) } : undefined
      })
      return (await keeper.publish(found.id, amended)) !== undefined
    }
    await keeper.admit(userId)
    const contents = { digest: found.digest, userId, data: storable(wanted) }
    const allowed = ({ data }: { data: unknown }): boolean => isDeepStrictEqual(next(data as Json), wanted)
    return (await keeper.publish(found.id, keeper.ledger.transfer(found, contents, allowed))) !== undefined
  }

  destroy(storeId: string): Promise<void> {
    return this.#sessions.revoke(this.idOf(storeId))
  }

  #userOf(json: Json): UserId | undefined {
    const userId = this.#userId(json as Session)
    // A logout may blank the field. Refusing to save that would leave the user logged in.
    return userId === null || userId === undefined || userId === '' ? undefined : checkUserId(userId)
  }
}

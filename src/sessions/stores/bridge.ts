import { isDeepStrictEqual } from 'node:util'
import { InputError } from '../../base/errors.ts'
import { keyId } from '../../values/keys.ts'
import { checkOptions } from '../../values/options.ts'
import { checkUserId, storable } from '../input.ts'
import type { Keeper } from '../keeper.ts'
import { sameUser } from '../ledger.ts'
import { keeperOf, type Sessions } from '../sessions.ts'
import { credentialFor } from '../token.ts'
import type { UserId } from '../types.ts'

/** A cookie's new expiry is stored once it has moved by this share of its `maxAge`. */
const RENEWAL_SHARE = 0.1

/** express-session works `originalMaxAge` out from the clock again, so it wavers by a millisecond. */
const NO_TIMES = { expires: null, originalExpires: null, originalMaxAge: null }

export interface StoreOptions<Session> {
  /** Who is logged in, if anyone: `(session) => session.passport?.user`. It is what `revokeAll` and `list` go by. */
  userId: (session: Session) => UserId | null | undefined
}

/** A middleware's session as JSON, which is what its stores are expected to keep. */
export interface Json {
  cookie?: { expires?: string | null; originalMaxAge?: number | null; originalExpires?: string }
  [field: string]: unknown
}

export type Callback<Result = void> = (error?: unknown, result?: Result) => void

/** The callback runs outside the promise, so that an error it throws is not taken for the store's. */
export function answer<Result>(promise: Promise<Result>, callback: Callback<Result> | undefined): void {
  promise.then(
    (result) => callback && queueMicrotask(() => callback(null, result)),
    (error: unknown) => callback && queueMicrotask(() => callback(error)),
  )
}

export function jsonOf(session: unknown): Json {
  return JSON.parse(JSON.stringify(session)) as Json
}

/** Several times as fast as `jsonOf`, for what is JSON already. The spread keeps `__proto__` a plain field. */
function copyOf(json: unknown): unknown {
  if (typeof json !== 'object' || json === null) return json
  if (Array.isArray(json)) return json.map(copyOf)
  const copy: Record<string, unknown> = { ...json }
  for (const name of Object.keys(copy)) if (typeof copy[name] === 'object') copy[name] = copyOf(copy[name])
  return copy
}

const expiryOf = ({ cookie }: Json): number => (cookie?.expires ? Date.parse(cookie.expires) : Infinity)

/** A rolling cookie moves with every request, which is not worth a write. */
function isAlike(stored: Json, next: Json): boolean {
  const moved = expiryOf(next) === expiryOf(stored) ? 0 : expiryOf(next) - expiryOf(stored)
  if (Math.abs(moved) > (next.cookie?.originalMaxAge ?? 0) * RENEWAL_SHARE) return false
  const timeless = (json: Json) => ({ ...json, cookie: { ...json.cookie, ...NO_TIMES } })
  return isDeepStrictEqual(timeless(stored), timeless(next))
}

/** Keeps a middleware's sessions, which it names itself, among those of `defineSessions`. */
export class Bridge<Session> {
  readonly #sessions: Sessions
  readonly #keeper: Keeper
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

  /** A copy that the request may change. The middleware dates its cookies by this process's wall clock. */
  async read(storeId: string): Promise<Json | undefined> {
    const stored = (await this.#keeper.check(credentialFor(storeId)))?.data as Json | undefined
    return stored && expiryOf(stored) > Date.now() ? (copyOf(stored) as Json) : undefined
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
    const credential = credentialFor(storeId)
    const checked = (await keeper.check(credential))?.data as Json | undefined
    const wanted = checked && next(checked)
    if (!wanted) return false
    if (isAlike(checked, wanted)) return true

    const found = await keeper.find(credential)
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
    return userId === null || userId === undefined ? undefined : checkUserId(userId)
  }
}

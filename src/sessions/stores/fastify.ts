import type { SessionStore } from '@fastify/session'
import type { Session } from 'fastify'
import { CacheError } from '../../base/errors.ts'
import type { Sessions } from '../sessions.ts'
import { answer, Bridge, jsonOf, type Callback, type Json, type StoreOptions } from './bridge.ts'

export type { StoreOptions }

/** The plugin's own generation, which `regenerate` changes while the store's id stays. */
function generationOf(json: Json, storeId: string): string {
  return (json.__fastifySessionMetadata as { generation?: string } | undefined)?.generation ?? storeId
}

/** The plugin knows this code: it clears the cookie, and the response goes out as usual. */
function refuseUnless(saved: boolean): void {
  if (!saved) throw Object.assign(new CacheError('The session has ended, or was regenerated.'), { code: 'ENOENT' })
}

/**
 * A store for `@fastify/session`.
 *
 * @example
 * const store = new FastifySessionStore(sessions, { userId: (session) => session.userId })
 * app.register(fastifySession, { store, secret, saveUninitialized: false })
 */
export class FastifySessionStore implements SessionStore {
  readonly #bridge: Bridge<Session>

  constructor(sessions: Sessions<any, any>, options: StoreOptions<Session>) {
    this.#bridge = new Bridge(sessions, options)
  }

  /** The id by which `revoke`, `list` and `except` know `request.session.sessionStoreId`. */
  idOf(storeId: string): string {
    return this.#bridge.idOf(storeId)
  }

  get(storeId: string, callback: (error: unknown, session?: Session | null) => void): void {
    answer(
      this.#bridge.read(storeId).then((json) => (json ?? null) as Session | null),
      callback,
    )
  }

  /** The plugin calls this for a new session only. */
  set(storeId: string, session: Session, callback: Callback): void {
    answer(Promise.try(() => this.#bridge.insert(storeId, jsonOf(session))).then(refuseUnless), callback)
  }

  compareAndSet(storeId: string, generation: string, session: Session, callback: Callback): void {
    const replaced = Promise.try(jsonOf, session).then((json) =>
      this.#bridge.replace(storeId, (stored) => (generationOf(stored, storeId) === generation ? json : undefined)),
    )
    answer(replaced.then(refuseUnless), callback)
  }

  destroy(storeId: string, callback: Callback): void {
    answer(this.#bridge.destroy(storeId), callback)
  }
}

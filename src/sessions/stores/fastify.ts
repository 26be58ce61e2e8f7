import type { SessionStore } from '@fastify/session'
import type { Session } from 'fastify'
import { CacheError } from '../../base/errors.ts'
import type { Sessions } from '../sessions.ts'
import { Bridge, type Reading, type StoreOptions } from './bridge.ts'
import { answer, type Callback } from './callback.ts'
import { jsonOf, type Json } from './json.ts'

export type { StoreOptions }

/**
 * Says whose session it was when the request read it. A logout may just clear the user, and a request from before must
 * not put the user back. It is a property, since the plugin copies what `get` gives into an object of its own.
 */
const READ_FOR = '__cachefenceUser'

function mark(json: Json, { owner }: Reading): void {
  json[READ_FOR] = owner
}

/** The plugin's own generation, which `regenerate` changes while the store's id stays. */
function generationOf(json: Json, storeId: string): string {
  return (json.__fastifySessionMetadata as { generation?: string } | undefined)?.generation ?? storeId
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
  readonly #savedFor = new WeakMap<object, string>()

  constructor(sessions: Sessions<any, any>, options: StoreOptions<Session>) {
    this.#bridge = new Bridge(sessions, options)
  }

  /** The id by which `revoke`, `list` and `except` know `request.session.sessionStoreId`. */
  idOf(storeId: string): string {
    return this.#bridge.idOf(storeId)
  }

  get(storeId: string, callback: (error: unknown, session?: Session | null) => void): void {
    answer(this.#bridge.read(storeId, mark) as Promise<Session | null>, callback)
  }

  /** The plugin calls this for a new session only. */
  set(storeId: string, session: Session, callback: Callback): void {
    const insert = (json: Json) => this.#bridge.insert(storeId, json)
    answer(this.#save(session, insert), callback)
  }

  compareAndSet(storeId: string, generation: string, session: Session, callback: Callback): void {
    const seen = this.#savedFor.get(session) ?? (session as Json)[READ_FOR]
    const isCurrent = (stored: Json): boolean =>
      generationOf(stored, storeId) === generation && (seen === undefined || seen === this.#bridge.ownerOf(stored))
    const replace = (json: Json) => this.#bridge.replace(storeId, (stored) => (isCurrent(stored) ? json : undefined))
    answer(this.#save(session, replace), callback)
  }

  destroy(storeId: string, callback: Callback): void {
    answer(this.#bridge.destroy(storeId), callback)
  }

  async #save(session: Session, write: (json: Json) => Promise<boolean>): Promise<void> {
    const { [READ_FOR]: _, ...json } = jsonOf(session)
    // The plugin knows this code: it clears the cookie, and the response goes out as usual.
    if (!(await write(json))) throw Object.assign(new CacheError('The session has ended.'), { code: 'ENOENT' })
    this.#savedFor.set(session, this.#bridge.ownerOf(json))
  }
}

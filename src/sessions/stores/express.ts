import session from 'express-session'
import type { Sessions } from '../sessions.ts'
import { answer, Bridge, jsonOf, type Callback, type Json, type StoreOptions } from './bridge.ts'

export type { StoreOptions }

type SessionData = session.SessionData

/**
 * A store for express-session.
 *
 * The middleware calls `set` both for a new session and for a changed one. A slow request whose session was destroyed
 * meanwhile would thus make it anew. So the store remembers which objects stand for a stored session, and for which
 * user, and lets those only replace what is still there.
 *
 * @example
 * const store = new ExpressSessionStore(sessions, { userId: (session) => session.userId })
 * app.use(session({ store, secret, resave: false, saveUninitialized: false }))
 */
export class ExpressSessionStore extends session.Store {
  readonly #bridge: Bridge<SessionData>
  readonly #known = new WeakMap<object, { sid: string; owner: string }>()

  constructor(sessions: Sessions<any, any>, options: StoreOptions<SessionData>) {
    super()
    this.#bridge = new Bridge(sessions, options)
  }

  /** The id by which `revoke`, `list` and `except` know `req.sessionID`. */
  idOf(sid: string): string {
    return this.#bridge.idOf(sid)
  }

  get(sid: string, callback: Callback<SessionData | null>): void {
    const read = this.#bridge.read(sid).then((json) => {
      if (json) this.#known.set(json, { sid, owner: this.#bridge.ownerOf(json) })
      return (json ?? null) as SessionData | null
    })
    answer(read, callback)
  }

  override createSession(...[request, data]: Parameters<session.Store['createSession']>) {
    const created = super.createSession(request, data)
    const known = this.#known.get(data)
    if (known) this.#known.set(created, known)
    return created
  }

  /** A save that comes too late stores nothing, and is no error: the request itself went well. */
  set(sid: string, data: SessionData, callback?: Callback): void {
    answer(this.#save(sid, data), callback)
  }

  override touch(sid: string, data: SessionData, callback?: Callback): void {
    const { cookie } = jsonOf({ cookie: data.cookie })
    const touched = this.#bridge.replace(sid, (stored) => ({ ...stored, cookie }))
    answer(
      touched.then(() => {}),
      callback,
    )
  }

  destroy(sid: string, callback?: Callback): void {
    answer(this.#bridge.destroy(sid), callback)
  }

  async #save(sid: string, data: SessionData): Promise<void> {
    const bridge = this.#bridge
    const json = jsonOf(data)
    const before = this.#known.get(data)
    const now = { sid, owner: bridge.ownerOf(json) }
    if (before?.sid === sid) {
      // A logout may just clear the user. A request from before it must not put the user back.
      const next = (stored: Json) => (bridge.ownerOf(stored) === before.owner ? json : undefined)
      if (await bridge.replace(sid, next)) this.#known.set(data, now)
    } else {
      if (!(await bridge.insert(sid, json))) await bridge.replace(sid, () => json)
      this.#known.set(data, now)
    }
  }
}

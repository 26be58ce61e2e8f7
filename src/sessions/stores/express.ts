import session from 'express-session'
import type { Sessions } from '../sessions.ts'
import { Bridge, type Reading, type StoreOptions } from './bridge.ts'
import { answer, type Callback } from './callback.ts'
import { jsonOf, type Json } from './json.ts'

export type { StoreOptions }

type SessionData = session.SessionData
type Origin = Pick<Reading, 'id' | 'owner'>

/** On what `get` gives. JSON leaves a symbol out, and `{ ...data }` keeps it. */
const ORIGIN = Symbol('cachefence')
type Marked = { [ORIGIN]?: Origin }

function mark(json: Json, reading: Reading): void {
  ;(json as Marked)[ORIGIN] = reading
}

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
  readonly #known = new WeakMap<object, Origin>()

  constructor(sessions: Sessions<any, any>, options: StoreOptions<SessionData>) {
    super()
    this.#bridge = new Bridge(sessions, options)
  }

  /** The id by which `revoke`, `list` and `except` know `req.sessionID`. */
  idOf(sid: string): string {
    return this.#bridge.idOf(sid)
  }

  get(sid: string, callback: Callback<SessionData | null>): void {
    answer(this.#bridge.read(sid, mark) as Promise<SessionData | null>, callback)
  }

  override createSession(...[request, data]: Parameters<session.Store['createSession']>) {
    const created = super.createSession(request, data)
    const known = this.#originOf(data)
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

  #originOf(data: SessionData): Origin | undefined {
    return this.#known.get(data) ?? (data as Marked)[ORIGIN]
  }

  async #save(sid: string, data: SessionData): Promise<void> {
    const bridge = this.#bridge
    const json = jsonOf(data)
    const before = this.#originOf(data)
    const now = { id: bridge.idOf(sid), owner: bridge.ownerOf(json) }
    if (before?.id === now.id) {
      // A logout may just clear the user. A request from before it must not put the user back.
      const next = (stored: Json) => (bridge.ownerOf(stored) === before.owner ? json : undefined)
      if (await bridge.replace(sid, next)) this.#known.set(data, now)
    } else {
      if (!(await bridge.insert(sid, json))) await bridge.replace(sid, () => json)
      this.#known.set(data, now)
    }
  }
}

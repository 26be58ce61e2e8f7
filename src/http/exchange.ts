import type { Found } from '../cache/item.ts'
import { currentScope, type Scope } from '../cache/scope.ts'
import type { Space } from '../cache/space.ts'
import { ANY_TAG } from '../coherence/marks.ts'
import { checkTags } from '../values/options.ts'
import { etagOf, isNotModified, stripContentHeaders } from './conditional.ts'
import { addEdgeKeys, addVary, declaresPrivate, type HeaderBag, makePrivate, makeShared } from './headers.ts'
import { MOST_KEYS } from './keys.ts'
import type { Policy } from './policy.ts'
import { SLOWEST_RESPONSE_MS } from './purge/queue.ts'

/** A body is held back, to be given an ETag, for this long and up to this size. */
export const HOLD_MS = 50
export const HOLD_BYTES = 1024 * 1024

const CREDENTIALS = ['Authorization', 'Cookie', 'X-Api-Key']
const SHARED_STATUSES = new Set([200, 203, 204, 301, 304, 308])

/** Why a response is not shared. The `Cachefence-Private` header tells it. */
type Reason =
  | 'credentials'
  | 'set-cookie'
  | 'session'
  | 'encrypted'
  | 'stale'
  | 'fallback'
  | 'not-stored'
  | 'adopted'
  | 'other-prefix'
  | 'failed'
  | 'status'
  | 'stream'
  | 'slow'
  | 'handler'

/** Why nothing that is read from this cache may be shared, if so. */
export function secrecyOf({ settings }: Space): Reason | undefined {
  if (settings.local) return 'session'
  return settings.encrypt ? 'encrypted' : undefined
}

function faultOf({ item, source, stale }: Found): Reason | undefined {
  if (source === 'fallback') return 'fallback'
  if (stale) return 'stale'
  if (item.tags.some(([tag]) => tag === ANY_TAG)) return 'adopted'
  return source === 'load' && item.version === undefined ? 'not-stored' : undefined
}

/** Past `MOST_KEYS` a coarser key is used, and the other names do not matter. */
function remember(names: Set<string>, name: string): void {
  if (names.size <= MOST_KEYS) names.add(name)
}

/** Whether the body never ends, so that holding it back would only delay it. */
export function isEventStream(headers: HeaderBag): boolean {
  return headers.get('content-type')?.toLowerCase().startsWith('text/event-stream') ?? false
}

export function isRead(method: string | undefined): boolean {
  return method === 'GET' || method === 'HEAD'
}

/** One GET or HEAD: it hears what the handler reads, and then gives the response its headers. */
export class Exchange implements Scope {
  /** The exchange that a middleware further out has begun for this request. */
  static of(request: object): Exchange | undefined {
    const scope = currentScope()
    return scope instanceof Exchange && scope.#request === request ? scope : undefined
  }

  /** Makes that exchange follow `policy`, as a route's options replace the application's. Tells whether there is one. */
  static takeOver(request: object, policy: Policy): boolean {
    const exchange = Exchange.of(request)
    if (exchange !== undefined) exchange.#follow(policy)
    return exchange !== undefined
  }

  readonly #request: object
  readonly #headers: Pick<HeaderBag, 'get'>
  /** A handler that calls another wrapped handler depends on what that one reads. */
  readonly #outer = currentScope()
  readonly #entries = new Map<string, Set<string>>()
  readonly #tags = new Set<string>()
  #offers: Map<object, Policy> | undefined
  #policy: Policy
  #reason: Reason | undefined
  #waiting = 0
  #firstReadAt = Infinity
  #expiresAt = Infinity

  constructor(policy: Policy, request: object, headers: Pick<HeaderBag, 'get'>) {
    this.#policy = policy
    this.#request = request
    this.#headers = headers
    // Asked now, since the handler's middleware may remove them.
    if (CREDENTIALS.some((name) => headers.get(name) !== null)) this.#reason = 'credentials'
  }

  /**
   * Runs an inner Fetch handler. Its answer may be only a part of a personal page, so its options hold at once only if
   * they share less. Otherwise they wait for `accept`.
   */
  async offer(policy: Policy, answer: () => Promise<Response>): Promise<Response> {
    if (policy.sharedMs < this.#policy.sharedMs) this.#follow(policy)
    const response = await answer()
    ;(this.#offers ??= new Map()).getOrInsert(response.body ?? response, policy)
    return response
  }

  /** Follows the options of the inner handler whose body this response passes on, if any. */
  accept(response: Response): void {
    const policy = this.#offers?.get(response.body ?? response)
    if (policy !== undefined) this.#follow(policy)
  }

  note(space: Space, found: Found): void {
    this.#outer?.note(space, found)
    const { runtime } = this.#policy
    this.#reason ??= secrecyOf(space) ?? faultOf(found)
    if (space.runtime.prefix !== runtime.prefix) this.keepPrivate('other-prefix')
    if (this.#reason !== undefined) return
    const { item } = found
    if (this.#firstReadAt === Infinity) this.#firstReadAt = runtime.clock.now()
    this.#expiresAt = Math.min(this.#expiresAt, item.expiresAt)
    remember(
      this.#entries.getOrInsertComputed(space.name, () => new Set()),
      item.id,
    )
    for (const [tag] of item.tags) remember(this.#tags, tag)
  }

  failed(space: Space): void {
    this.#outer?.failed?.(space)
    this.keepPrivate('failed')
  }

  waiting(change: 1 | -1): void {
    this.#outer?.waiting?.(change)
    this.#waiting += change
  }

  addTags(tags: readonly string[]): void {
    if (this.#outer instanceof Exchange) this.#outer.addTags(tags)
    this.#firstReadAt = Math.min(this.#firstReadAt, this.#policy.runtime.clock.now())
    for (const tag of tags) remember(this.#tags, tag)
  }

  keepPrivate(reason: Reason): void {
    this.#reason ??= reason
  }

  /** Sets the headers, and tells whether to answer 304 instead. `body` is `undefined` if it has not ended yet. */
  finish(method: string, status: number, headers: HeaderBag, body: readonly Uint8Array[] | undefined): boolean {
    // What is still being made may read anything, after the headers have left.
    if (body === undefined) this.keepPrivate('stream')
    // The handler gave up on a read, and answered without it.
    if (this.#waiting > 0) this.keepPrivate('failed')
    if (!SHARED_STATUSES.has(status)) this.keepPrivate('status')
    this.#setCaching(headers)

    if (status === 200 && body !== undefined && headers.get('etag') === null) {
      const bytes = body.reduce((sum, chunk) => sum + chunk.byteLength, 0)
      // An empty answer to HEAD says nothing about the body of a GET.
      if (bytes <= HOLD_BYTES && (bytes > 0 || method === 'GET')) headers.set('ETag', etagOf(headers, body))
    }
    if (status !== 200 || !isNotModified(this.#headers, headers)) return false
    stripContentHeaders(headers)
    return true
  }

  /** For a cookie that a middleware further out sets after `finish`. */
  retract(headers: HeaderBag): void {
    this.keepPrivate('set-cookie')
    this.#setPrivate(headers)
  }

  #follow(policy: Policy): void {
    if (this.#policy.runtime.prefix !== policy.runtime.prefix) this.keepPrivate('other-prefix')
    this.#policy = policy
  }

  #setCaching(headers: HeaderBag): void {
    const { runtime, keys, sharedMs } = this.#policy
    const now = runtime.clock.now()
    if (headers.get('set-cookie') !== null) this.keepPrivate('set-cookie')
    if (now - this.#firstReadAt > SLOWEST_RESPONSE_MS) this.keepPrivate('slow')
    if (declaresPrivate(headers)) this.keepPrivate('handler')
    // Without it a CDN would give the page of an anonymous visitor to one who is logged in.
    if (sharedMs > 0) addVary(headers, CREDENTIALS)

    const handlerDecides = headers.get('cache-control') !== null
    if (this.#reason !== undefined || (sharedMs === 0 && !handlerDecides)) return this.#setPrivate(headers)
    // Expiry purges nothing, so a response must not outlive the values in it.
    const seconds = Math.floor(Math.max(0, Math.min(sharedMs, this.#expiresAt - now)) / 1000)
    if (!handlerDecides) makeShared(headers, seconds)
    addEdgeKeys(headers, keys.ofResponse(this.#entries, this.#tags))
  }

  #setPrivate(headers: HeaderBag): void {
    makePrivate(headers)
    if (this.#policy.sharedMs > 0) headers.set('Cachefence-Private', this.#reason!)
  }
}

/**
 * Makes the current response depend on tags, for data that it takes from outside the caches. Call it before reading
 * that data. Anywhere but in a wrapped GET or HEAD handler it does nothing.
 *
 * @example
 * tagResponse('news')
 * return Response.json(await db.latestNews())
 */
export function tagResponse(...tags: string[]): void {
  checkTags(tags)
  const scope = currentScope()
  if (scope instanceof Exchange) scope.addTags(tags)
}

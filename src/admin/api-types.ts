/**
 * The HTTP API of `cachefence/admin`. Paths are relative to where the handler is mounted. Every route needs
 * `Authorization: Bearer <token>`; a POST needs the role `operator` and `Content-Type: application/json`.
 * Times are milliseconds since 1970, and durations are milliseconds.
 */

export type Role = 'viewer' | 'operator'

export interface User {
  name: string
  role: Role
}

/** The body of every answer that is not 2xx. */
export interface ErrorBody {
  error: { code: string; message: string; requestId: string }
}

/** Text as a person types it, which goes through the cache's `parseKey`, or a number, an array or an object. */
export type KeyInput = string | number | KeyInput[] | { [name: string]: KeyInput }

/** What happened in some span of time. */
export interface Counts {
  l1Hits: number
  l2Hits: number
  misses: number
  stale: number
  loads: number
  loadErrors: number
  /** Keys, tags and caches that were invalidated. */
  invalidations: number
  /** Refreshes and rollbacks. */
  versionChanges: number
}

/** Quantiles are `null` when nothing was timed. */
export interface Figures extends Counts {
  /** The length of the span. Divide a count by it for a rate. */
  seconds: number
  /** Hits of both levels over all reads, from 0 to 1. `null` without reads. */
  hitRate: number | null
  loadP50: number | null
  loadP99: number | null
  /** Of changes, from the call until every instance has confirmed. */
  changeP50: number | null
  changeP99: number | null
}

export interface Point extends Figures {
  /** The end of the span. */
  time: number
}

export interface Instance {
  id: string
  /** The name given to `monitor`, or else host and process id. `null` for an instance that sends no reports. */
  name: string | null
  /** `'unmonitored'` keeps an L1 but never called `monitor` or `createAdmin`, so only its id is known. */
  state: 'up' | 'slow' | 'dead' | 'unmonitored'
  /** Whether it is the one that answered. */
  self: boolean
  startedAt: number | null
  seenAt: number | null
  /** Invalidations that Redis has not taken yet. */
  backlog: number
  /** The longest that its event loop stalled since the report before. */
  stall: number
  /** Bytes of resident memory. */
  memory: number
  l1Entries: number
  /** Over all caches, in the last minute. */
  recent: Figures
}

export interface CacheSummary {
  name: string
  schemaVersion: number
  ttl: number
  encrypted: boolean
  /** Whether the instance that answered has its loader, so that `refresh`, `warm` and `verify` work. */
  loadable: boolean
  /** Ids of the instances that define it. */
  instances: string[]
  /** Entries in Redis, estimated from a sample. `null` until the first estimate. */
  keys: number | null
  /** Summed over the fleet. */
  l1Entries: number
  l1Bytes: number
  /** Over the fleet, in the last minute. */
  recent: Figures
}

export interface Alert {
  id: string
  /** The rule, such as `'hit-rate-drop'`. */
  kind: string
  severity: 'warning' | 'critical'
  /** The cache, instance, feed or schedule that it is about. */
  subject: string | null
  cache: string | null
  message: string
  firedAt: number
  /** `null` while it is firing. */
  resolvedAt: number | null
}

/** A change stream or an outbox relay. */
export interface Feed {
  name: string
  instance: string
  /** From the commit until its invalidation was confirmed. `null` if unknown. */
  lag: number | null
  error: string | null
  seenAt: number
}

export interface Status {
  time: number
  user: User
  prefix: string
  /** The id of the instance that answered. */
  instance: string
  store: { kind: 'redis' | 'embedded'; up: boolean }
  instances: Instance[]
  caches: CacheSummary[]
  /** Those that are firing. */
  alerts: Alert[]
  feeds: Feed[]
}

export interface SeriesQuery {
  /** Default: all caches together. */
  cache?: string
  /** An instance's id. Default: the whole fleet. */
  instance?: string
  /** Default `'5m'`. Points are 2 s apart for `'5m'`, and 30 s for `'1h'`. */
  range?: '5m' | '1h'
}

/** Oldest first, evenly spaced, from when the answering instance began to listen. */
export interface Series {
  step: number
  points: Point[]
}

export interface CacheDetail extends CacheSummary {
  byInstance: { id: string; name: string; schemaVersion: number; l1Entries: number; l1Bytes: number; recent: Figures }[]
}

/** A bounded part of a walk, in no order. A page may be empty before the end. */
export interface KeyPage {
  /** `key` can be passed to `inspect` and to the actions. It is `null` for an encrypted cache. */
  keys: { id: string; key: KeyInput | null; version: number; tags: string[] }[]
  /** `null` at the end. */
  cursor: string | null
}

export interface ShownValue {
  version: number
  /** Indented text, or `null` when it is hidden. */
  text: string | null
}

export interface KeyDetail {
  cache: string
  /** The id as Redis knows it: hashed for an encrypted cache. */
  id: string
  /** `null` if the cache holds nothing for the key. `ttl` is the freshness left, and `size` is in bytes. */
  entry: { version: number; age: number; ttl: number; size: number; tags: string[]; stale: boolean } | null
  current: ShownValue | null
  previous: ShownValue | null
  /** Why values are left out. */
  hidden: 'role' | 'encrypted' | null
  /** Every monitored instance that defines the cache. `version` is the one in its L1, if it holds the key. */
  holders: { instance: string; name: string; state: 'holds' | 'empty' | 'no-answer'; version: number | null }[]
}

export interface Reason {
  /** Kept in the audit. At most 500 characters. */
  reason?: string
}

export interface KeyAction extends Reason {
  key: KeyInput
}

/** Confirmed by every instance, and audited. */
export interface Done {
  requestId: string
  /** The new version, after a refresh or a rollback. */
  version?: number
  previousVersion?: number
}

export interface Mismatch {
  id: string
  /** `null` for an encrypted cache. */
  key: KeyInput | null
  version: number
  repaired: boolean
}

export interface VerifyReport {
  cache: string
  checked: number
  /** Entries that changed, or went, during the check. */
  skipped: number
  /** Entries whose load failed. */
  failed: number
  mismatches: Mismatch[]
}

/** A bulk action. Any instance can show or cancel it. */
export interface Job {
  id: string
  action: 'refreshAll' | 'refreshTag' | 'warm' | 'verify' | 'scrub'
  cache: string | null
  tag: string | null
  actor: string
  instance: string
  /** `'lost'` means that its instance stopped. */
  state: 'running' | 'done' | 'failed' | 'cancelled' | 'lost'
  startedAt: number
  endedAt: number | null
  /** `done` is keys loaded, checked or removed. `total` is an estimate for `refreshAll`, and `null` if unknown. */
  progress: { done: number; skipped: number; failed: number; total: number | null }
  error: string | null
  /** The first 20. */
  failures: { key: string; error: string }[]
  /** Of a `verify` that has ended. It lists the first 100 mismatches; `mismatched` counts them all. */
  report: (VerifyReport & { mismatched: number }) | null
}

export interface AuditEntry {
  id: string
  time: number
  /** A call of the library, such as `'refresh'`, or `'verify'`, `'scrub'`, `'cancel'` or `'revoke'`. */
  action: string
  /** `'admin'` came through this API, and `'app'` from the application's own code. */
  via: 'admin' | 'app'
  outcome: 'ok' | 'failed' | 'cancelled' | 'denied'
  instance: string
  actor?: string
  address?: string
  requestId?: string
  reason?: string
  cache?: string
  /** The first 10 ids or tags. */
  ids?: string[]
  tags?: string[]
  count?: number
  version?: number
  previousVersion?: number
  duration?: number
  error?: string
}

export interface AuditQuery {
  /** Text to find in any field, whatever its letter case. */
  q?: string
  actor?: string
  action?: string
  cache?: string
  /** One id, as in `KeyDetail.id`. */
  id?: string
  via?: AuditEntry['via']
  outcome?: AuditEntry['outcome']
  since?: number
  /** Default 50, at most 500. */
  limit?: number
  cursor?: string
}

/** Newest first. */
export interface AuditPage {
  entries: AuditEntry[]
  /** `null` at the end. */
  cursor: string | null
}

export interface Schedule {
  name: string
  cron: string | null
  next: number | null
  /** Newest first. */
  runs: { tick: number; instance: string; outcome: 'running' | 'ok' | 'failed'; duration?: number; error?: string }[]
}

/** Each route, with its `query` or JSON `body`, and its `response`. One that answers with a `Job` it started sends 202. */
export interface Routes {
  'GET /api/me': { response: User }
  'GET /api/status': { response: Status }
  'GET /api/series': { query: SeriesQuery; response: Series }
  'GET /api/caches/:name': { response: CacheDetail }
  /** `match` is how the ids begin. */
  'GET /api/caches/:name/keys': { query: { match?: string; cursor?: string }; response: KeyPage }
  /** Give `key`, as typed, or `json`, a `KeyInput` as JSON. */
  'GET /api/caches/:name/inspect': { query: { key?: string; json?: string }; response: KeyDetail }

  'POST /api/caches/:name/refresh': { body: KeyAction; response: Done }
  'POST /api/caches/:name/rollback': { body: KeyAction; response: Done }
  'POST /api/caches/:name/expire': { body: KeyAction; response: Done }
  /** Give `key`, or up to 10,000 `keys`. */
  'POST /api/caches/:name/invalidate': {
    body: Reason & { key?: KeyInput; keys?: KeyInput[]; purge?: boolean }
    response: Done
  }
  'POST /api/caches/:name/clear': { body: Reason & { purge?: boolean }; response: Done }
  'POST /api/tags/invalidate': { body: Reason & { tags: string[]; purge?: boolean }; response: Done }
  /** Clears every cache. */
  'POST /api/clear': { body: Reason & { purge?: boolean }; response: Done }

  'POST /api/caches/:name/refresh-all': { body: Reason; response: Job }
  'POST /api/tags/refresh': { body: Reason & { tag: string }; response: Job }
  /** Up to 10,000 keys, in a body of up to 1 MB. */
  'POST /api/caches/:name/warm': { body: Reason & { keys: KeyInput[] }; response: Job }
  /** `sample` is 100 by default, and at most 10,000. */
  'POST /api/caches/:name/verify': { body: Reason & { sample?: number; repair?: boolean }; response: Job }
  /** Removes from Redis the entries that are void but still stored, of one cache or of all. */
  'POST /api/scrub': { body: Reason & { cache?: string }; response: Job }
  /** Newest first: those that run, and the latest that have ended. */
  'GET /api/jobs': { response: { jobs: Job[] } }
  'GET /api/jobs/:id': { response: Job }
  'POST /api/jobs/:id/cancel': { body: Reason; response: Job }

  'GET /api/audit': { query: AuditQuery; response: AuditPage }
  /** Those that are firing, then the latest that were resolved. */
  'GET /api/alerts': { response: { alerts: Alert[] } }
  'GET /api/schedules': { response: { schedules: Schedule[] } }
  'GET /api/openapi.json': { response: object }
  /** Prometheus's text format, for the instance that answers. */
  'GET /metrics': { response: string }
}

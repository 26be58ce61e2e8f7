import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { TracerProvider } from '@opentelemetry/sdk-trace'
import { createCache } from '../../src/index.ts'
import { createAdmin, type Admin } from '../../src/admin/index.ts'
import { instrument } from '../../src/telemetry/index.ts'
import { startRedis } from '../../test/support/redis.ts'
import { makeRow } from '../harness/data.ts'
import { count, drive, interleave, millis, printTable, type Scenario, startWorker } from '../harness/index.ts'

const HOT_KEYS = 10_000
const TOKEN = crypto.randomUUID()
const MODES = ['Off', 'createAdmin', 'OpenTelemetry metrics and traces'] as const

let rows: { get(key: number): Promise<unknown>; warm(keys: Iterable<number>): Promise<unknown> }
let cold: typeof rows
let admin: Admin
let coldKey = HOT_KEYS

function* upTo(end: number): Generator<number> {
  for (let key = 0; key < end; key++) yield key
}

async function call(path: string, body?: object): Promise<any> {
  const init = {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${TOKEN}` },
    body: JSON.stringify(body),
  }
  const response = await admin.fetch(new Request(`http://admin.test/${path}`, init))
  if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`)
  return path === 'metrics' ? response.text() : response.json()
}

function start(redis: string, prefix: string, mode: (typeof MODES)[number]) {
  const cache = createCache({ redis, prefix, timeout: '10s' })
  if (mode === 'createAdmin') {
    const users = [{ name: 'bench', role: 'operator' as const, token: TOKEN }]
    admin = createAdmin(cache, { users, limits: { reads: 1e9, actions: 1e9 } })
  } else if (mode !== 'Off')
    instrument(cache, {
      meterProvider: new MeterProvider({ readers: [new Reader()] }),
      tracerProvider: new TracerProvider(),
    })
  return cache
}

/** Without a reader, the SDK would record nothing. */
class Reader extends MetricReader {
  protected async onForceFlush(): Promise<void> {}
  protected async onShutdown(): Promise<void> {}
}

export async function open(redis: string, mode: (typeof MODES)[number]): Promise<void> {
  const cache = start(redis, `mode${MODES.indexOf(mode)}`, mode)
  const l1 = { maxEntries: HOT_KEYS }
  rows = cache.define({ name: 'hot', ttl: '1h', l1, load: (key: number) => makeRow(`${key}`) })
  cold = cache.define({ name: 'cold', ttl: '5s', load: (key: number) => makeRow(`${key}`) })
  await cache.ready()
  await rows.warm(upTo(HOT_KEYS))
}

export const hits = (ms: number) => drive((index) => rows.get(index % HOT_KEYS), { ms, timeEvery: 1000 })
export const misses = (ms: number) => drive(() => cold.get(coldKey++), { ms, callers: 128 })

/** Fills a cache, and the audit to its bound. */
export async function fill(redis: string, keys: number): Promise<void> {
  const cache = start(redis, 'large', 'createAdmin')
  const loadMany = (ids: number[]) => new Map(ids.map((id) => [id, { id }]))
  const large = cache.define({ name: 'row', ttl: '1h', loadMany, parseKey: Number })
  await large.warm(upTo(keys))
  for (let batch = 0; batch < 20; batch++) {
    await Promise.all([...upTo(500)].map((tag) => cache.invalidateTag(`org:${tag}`, { meta: { reason: 'import' } })))
    await call('api/audit?limit=1')
  }
}

export const request = (path: string, body: object | undefined, ms: number) => drive(() => call(path, body), { ms })

const CALLS: [label: string, path: string, body?: object][] = [
  ['Fleet status', 'api/status'],
  ["A cache's chart", 'api/series?cache=row'],
  ['A page of keys', 'api/caches/row/keys'],
  ['A search for keys that finds none', 'api/caches/row/keys?match=none'],
  ["A key's page", 'api/caches/row/inspect?key=7'],
  ['Refresh a key', 'api/caches/row/refresh', { key: '7' }],
  ['The latest audit entries', 'api/audit'],
  ['A search of the whole audit', 'api/audit?q=nowhere'],
  ['Metrics', 'metrics'],
]

async function overhead(quick: boolean): Promise<void> {
  await using redis = await startRedis()
  await using stack = new AsyncDisposableStack()
  const workers = MODES.map(() => stack.use(startWorker(import.meta.url)))
  await Promise.all(workers.map((worker, index) => worker.call(open, redis.url, MODES[index]!)))
  const hit = await interleave(workers, quick ? 3 : 15, (worker) => worker.call(hits, 150))
  const miss = await interleave(workers, quick ? 1 : 5, (worker) => worker.call(misses, 200))
  const cells = (results: typeof hit, index: number) => {
    const cost = results[0]!.perSecond / results[index]!.perSecond - 1
    return [count(results[index]!.perSecond), index === 0 ? '' : `${(cost * 100).toFixed(1)}%`]
  }
  printTable(
    'The cost of metrics',
    ['Metrics', 'L1 hits a second', 'Cost', 'Misses a second', 'Cost'],
    MODES.map((mode, index) => [mode, ...cells(hit, index), ...cells(miss, index)]),
  )
}

async function responsiveness(keys: number) {
  await using redis = await startRedis({ config: { maxmemory: '1gb', appendonly: 'no' } })
  await using worker = startWorker(import.meta.url)
  await worker.call(fill, redis.url, keys)
  const times = []
  for (const [, path, body] of CALLS) times.push(await worker.call(request, path, body, 300))
  return times
}

export default {
  about:
    'First, one awaited get of a 10,000-key L1, and cold fills by 128 callers, with metrics off and on, each in a ' +
    "process of its own. Then the console's calls, made through the handler one at a time, with a full audit.",

  async run({ quick, wants }) {
    if (wants('cost')) await overhead(quick)
    if (!wants('console')) return
    const sizes = [1000, quick ? 100_000 : 1_000_000]
    const results = [await responsiveness(sizes[0]!), await responsiveness(sizes[1]!)]
    printTable(
      "The console's calls",
      ['Call', ...sizes.flatMap((size) => [`p50 at ${count(size)} keys`, 'Slowest'])],
      CALLS.map(([label], index) => [
        label,
        ...results.flatMap((times) => [times[index]!.p50, times[index]!.max].map(millis)),
      ]),
    )
  },
} satisfies Scenario

import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { CacheError, createCache } from '../../src/index.ts'
import { startRedis } from '../../test/support/redis.ts'
import { makeRow, seededRandom, zipf } from '../harness/data.ts'
import {
  bytes,
  millis,
  pace,
  printTable,
  redisUsage,
  retainedBytes,
  type Scenario,
  startWorker,
} from '../harness/index.ts'

const CALLS_PER_SECOND = 1500
const PERIODS = 10
/** The growth over the second half of the run past which it fails. */
const MOST_GROWTH = 0.1

class SourceError extends Error {}

const random = seededRandom(1)
const draw = zipf(20_000, 1, random)
/** Keys move on as calls are made, so that none stays in use for the whole run. */
let calls = 0
const hotKey = (): number => draw() + Math.floor(calls / 20)

function openInstance(redis: string) {
  const cache = createCache({ redis, prefix: 'soak' })
  cache.on('error', () => {})
  const rows = cache.define({
    name: 'row',
    ttl: '20s',
    staleWhileRevalidate: '5s',
    refreshAhead: 0.2,
    l1: { maxEntries: 3000 },
    async load(key: number) {
      await sleep(1)
      if (random() < 0.01) throw new SourceError('The source failed')
      return key % 50 === 0 ? undefined : makeRow(`${key}`, 450, true)
    },
    tags: (_, key) => [`group:${key >> 3}`],
  })
  const pages = cache.define({
    name: 'page',
    ttl: '10s',
    l1: { maxEntries: 500 },
    load: ({ first }: { first: number }) => rows.getMany([first, first + 1, first + 2]),
  })

  /** Each call with its share in percent. */
  const mix: [number, () => Promise<unknown>][] = [
    [58, () => rows.get(hotKey())],
    [10, () => rows.get(-calls)],
    [5, () => pages.get({ first: hotKey() })],
    [3, () => rows.getMany([hotKey(), hotKey(), hotKey()])],
    [2, () => rows.get(hotKey(), { signal: AbortSignal.timeout(1) })],
    [5, () => rows.invalidate(hotKey())],
    [12, () => cache.invalidateTag([`group:${hotKey() >> 3}`, `once:${calls}`])],
    [2, () => rows.refresh(hotKey())],
    [2, () => rows.write(hotKey(), () => sleep(1))],
    [1, () => rows.invalidate(hotKey(), { again: '1s' })],
  ]
  return { cache, calls: mix.flatMap(([share, call]) => Array.from({ length: share }, () => call)) }
}

const instances: ReturnType<typeof openInstance>[] = []

/** The last instance is closed and replaced each time. */
export async function period(redis: string, ms: number) {
  await instances.pop()?.cache.close()
  while (instances.length < 3) instances.push(openInstance(redis))
  let refused = 0
  const call = () =>
    instances[calls++ % instances.length]!.calls[Math.floor(random() * 100)]!().catch((error: Error) => {
      if (error instanceof CacheError) refused++
      else if (!(error instanceof SourceError) && error.name !== 'TimeoutError') throw error
    })
  const { p99 } = await pace(call, { perSecond: CALLS_PER_SECOND, ms })
  return { calls, refused, p99, heap: retainedBytes(), handles: process.getActiveResourcesInfo().length }
}

export default {
  byNameOnly: true,
  about:
    `Three instances in one process take ${CALLS_PER_SECOND} calls a second for ten minutes, on keys and tags that keep ` +
    'changing: reads, nested and aborted reads, invalidations, refreshes and writes, with one load in a hundred ' +
    'failing. In each period every connection is dropped and one instance is replaced. Refused calls are changes ' +
    'that could not be confirmed. Memory is measured after a collection.',

  async run({ quick }) {
    const ms = quick ? 3000 : 60_000
    await using redis = await startRedis()
    await using worker = startWorker(import.meta.url)
    const dropConnections = () =>
      Promise.all(['normal', 'pubsub'].map((it) => redis.client.call('CLIENT', 'KILL', 'TYPE', it)))
    const samples = []
    while (samples.length < PERIODS) {
      const [sample] = await Promise.all([worker.call(period, redis.url, ms), sleep(ms / 10).then(dropConnections)])
      samples.push({ ...sample, redis: (await redisUsage([redis])).bytes, keys: await redis.client.dbsize() })
    }

    printTable(
      'Over time',
      ['After', 'Calls so far', 'Refused', 'p99', 'Heap', 'Open handles', 'Redis memory', 'Redis keys'],
      samples.map(({ calls: made, refused, p99, heap, handles, redis: used, keys }, index) => {
        return [millis(ms * (index + 1)), made, refused, millis(p99), bytes(heap), handles, bytes(used), keys]
      }),
    )
    if (quick) return
    const [half, end] = [samples[PERIODS / 2 - 1]!, samples.at(-1)!]
    assert.ok(end.heap < half.heap * (1 + MOST_GROWTH), 'The heap did not level off')
    assert.ok(end.redis < half.redis * (1 + MOST_GROWTH), "Redis's memory did not level off")
  },
} satisfies Scenario

import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { createCache } from '../../src/index.ts'
import { waitFor } from '../../test/support/process.ts'
import { type RedisServer, startRedis } from '../../test/support/redis.ts'
import { makeRow, seededRandom } from '../harness/data.ts'
import {
  bytes,
  count,
  drive,
  millis,
  pace,
  printTable,
  retainedBytes,
  type Scenario,
  startWorker,
  timed,
} from '../harness/index.ts'

const BATCH = 250
const SMALL_ROW = 50
const LIMIT = { concurrency: 64 }
const READS_PER_SECOND = 2000
const REMOVAL_MS = 2000
const FILTER_KEYS = 100_000

const range = (length: number, first = 0): number[] => Array.from({ length }, (_, index) => first + index)

async function openFilled(redis: string, entries: number, load: (key: number) => unknown) {
  const cache = createCache({ redis, prefix: 'bulk' })
  const rows = cache.define({ name: 'row', ttl: '1h', load, tags: () => ['every row'], limit: LIMIT })
  await cache.ready()
  // Waits out the first lease of a new Redis.
  await rows.invalidate(-1)
  await drive((batch) => rows.getMany(range(BATCH, batch * BATCH)), { operations: entries / BATCH, callers: 2 })
  return { cache, rows }
}

export async function voidAll(redis: string, call: 'invalidateTag' | 'clear', entries: number) {
  const { cache, rows } = await openFilled(redis, entries, (key) => makeRow(`${key}`, SMALL_ROW))
  const unrelated = () => (call === 'clear' ? cache.clear('other') : cache.invalidateTag('other'))
  await drive(unrelated, { operations: 200 })
  retainedBytes()
  await sleep(300)
  await unrelated()
  const ms = await timed(() => (call === 'clear' ? rows.clear() : cache.invalidateTag('every row')))
  assert.equal((await rows.getEntry(entries - 1)).source, 'load')
  return ms
}

export async function refreshUnderTraffic(redis: string, entries: number) {
  const loads = new Uint8Array(entries)
  const seen = { running: 0, peak: 0, heap: 0, refreshing: false }
  const { rows } = await openFilled(redis, entries, async (key) => {
    if (!seen.refreshing) return makeRow(`${key}`)
    loads[key]!++
    seen.peak = Math.max(seen.peak, ++seen.running)
    await sleep(1)
    seen.running--
    return makeRow(`${key}`)
  })

  const random = seededRandom(1)
  const done = new AbortController()
  const read = () => rows.get(Math.floor(random() * entries))
  const before = retainedBytes()
  let quarters = 1
  const onProgress = ({ loaded }: { loaded: number }) => {
    if (loaded < (entries * quarters) / 4) return
    quarters++
    seen.heap = Math.max(seen.heap, retainedBytes() - before)
  }
  seen.refreshing = true
  const [ms, reads] = await Promise.all([
    timed(() => rows.refreshAll({ onProgress })).finally(() => done.abort()),
    pace(read, { perSecond: READS_PER_SECOND, signal: done.signal }),
  ])
  return {
    ms,
    reads,
    ...seen,
    once: loads.filter((each) => each === 1).length,
    loads: loads.reduce((a, b) => a + b, 0),
  }
}

export async function askForUnknownIds(redis: string, filtered: boolean) {
  await using cache = createCache({ redis, prefix: 'bulk' })
  let loads = 0
  const rows = cache.define({
    name: 'row',
    ttl: '1h',
    load: (key: number) => (loads++, key >= 0 && key < FILTER_KEYS ? makeRow(`${key}`, SMALL_ROW) : undefined),
    ...(filtered && { filter: { keys: () => range(FILTER_KEYS), capacity: FILTER_KEYS, errorRate: 0.01 } }),
  })
  await cache.ready()
  let probe = -1
  if (filtered) await waitFor(async () => (await rows.getEntry(probe--)).source === 'filter')

  const options = { operations: FILTER_KEYS, callers: 128 }
  loads = 0
  const { perSecond } = await drive((index) => rows.get(FILTER_KEYS + index), options)
  const result = { perSecond, loads, hidden: 0 }
  if (filtered) await drive(async (key) => (await rows.get(key)) ?? result.hidden++, options)
  return result
}

/** Runs `measure` with a new Redis and a new process, and adds the longest that Redis took for any one command. */
async function onNewRedis(
  measure: (redis: RedisServer, worker: ReturnType<typeof startWorker>) => Promise<(string | number)[]>,
) {
  await using redis = await startRedis({ config: { 'slowlog-log-slower-than': 100, 'slowlog-max-len': 1_000_000 } })
  await using worker = startWorker(import.meta.url)
  const row = await measure(redis, worker)
  const log = (await redis.client.slowlog('GET', -1)) as [id: number, at: number, micros: number][]
  const longest = log.reduce((most, [, , micros]) => Math.max(most, micros), 0)
  return [...row, longest ? millis(longest / 1000) : 'under 100 µs']
}

export default {
  about:
    'Calls that touch many entries, each on a new Redis. Every entry has the one tag. The longest command is from ' +
    "Redis's slow log, and covers the fill and the start of the removal of void entries too. `refreshAll` runs with a 1 ms " +
    `loader and a limit of ${LIMIT.concurrency} loads, under ${READS_PER_SECOND} reads a second of random keys.`,

  async run({ quick, wants }) {
    const scale = quick ? 10 : 1
    const voiding = []
    for (const call of (['invalidateTag', 'clear'] as const).filter(wants)) {
      for (const entries of [1000, 1_000_000 / scale]) {
        const row = onNewRedis(async (redis, worker) => {
          const ms = await worker.call(voidAll, redis.url, call, entries)
          await sleep(REMOVAL_MS)
          // The few keys that are no entries are rounded away.
          const left = Math.floor((await redis.client.dbsize()) / 100) * 100
          return [`\`${call}\``, entries, millis(ms), entries - left]
        })
        voiding.push(await row)
      }
    }
    const longest = 'Longest Redis command'
    printTable(
      'Voiding every entry',
      ['Call', 'Entries', 'The call took', `Unlinked within ${millis(REMOVAL_MS)}`, longest],
      voiding,
    )

    const refreshing = []
    for (const entries of wants('refreshAll') ? [10_000 / scale, 100_000 / scale] : []) {
      const row = onNewRedis(async (redis, worker) => {
        const { ms, loads, once, peak, heap, reads } = await worker.call(refreshUnderTraffic, redis.url, entries)
        return [entries, millis(ms), loads, once, peak, bytes(heap), millis(reads.p99)]
      })
      refreshing.push(await row)
    }
    const columns = [
      'Entries',
      'Took',
      'Loads',
      'Keys loaded once',
      'Most at once',
      'Heap grew by',
      'Read p99',
      longest,
    ]
    printTable('`refreshAll` under traffic', columns, refreshing)

    const filtering = []
    for (const filtered of wants('filter') ? [false, true] : []) {
      const row = onNewRedis(async (redis, worker) => {
        const { loads, perSecond, hidden } = await worker.call(askForUnknownIds, redis.url, filtered)
        return [filtered ? 'errorRate: 0.01' : 'none', loads, count(perSecond), filtered ? hidden : count(undefined)]
      })
      filtering.push(await row)
    }
    const title = '100,000 ids that do not exist, beside 100,000 that do'
    printTable(title, ['Filter', 'Loads', 'Reads per second', 'Existing rows hidden', longest], filtering)
  },
} satisfies Scenario

import { setTimeout as sleep } from 'node:timers/promises'
import { createCache } from '../../src/index.ts'
import { waitFor } from '../../test/support/process.ts'
import { startRedis } from '../../test/support/redis.ts'
import { makeRow } from '../harness/data.ts'
import {
  count,
  drive,
  millis,
  printTable,
  redisUsage,
  type Scenario,
  startWorker,
  withRedisCost,
} from '../harness/index.ts'

const SIZES = [2, 10, 50, 200]
const KEYS = 1000
const CALLERS = 256

const instances: { invalidate(key: number): Promise<unknown> }[] = []
let slowMembers = 0

/** Each instance has its own connections, and is a member with something in its L1. */
export async function open(redis: string, wanted: number): Promise<void> {
  while (instances.length < wanted) {
    const cache = createCache({ redis, prefix: 'fleet' })
    cache.on('slowMember', () => slowMembers++)
    const rows = cache.define({ name: 'row', ttl: '1h', load: (key: number) => makeRow(`${key}`) })
    await waitFor(async () => (await rows.getEntry(-1)).source === 'l1', { interval: 1 })
    instances.push(rows)
  }
}

/** The instances of this process take turns to write. */
export async function invalidate(options: Parameters<typeof drive>[1]) {
  slowMembers = 0
  const measured = await drive((index) => instances[index % instances.length]!.invalidate(index % KEYS), options)
  return { ...measured, slowMembers }
}

async function measure(size: number, ms: number) {
  await using redis = await startRedis()
  await using writer = startWorker(import.meta.url)
  await using others = startWorker(import.meta.url)
  await using doomed = startWorker(import.meta.url)
  await Promise.all([writer.call(open, redis.url, 1), others.call(open, redis.url, size - 1)])
  await writer.call(invalidate, { operations: 1 })
  await writer.call(invalidate, { ms })

  const before = await redisUsage([redis])
  await sleep(ms)
  const idleShare = ((await redisUsage([redis])).cpuMs - before.cpuMs) / ms

  const costed = (worker: typeof writer, callers: number) =>
    withRedisCost([redis], () => worker.call(invalidate, { ms, callers }))
  const single = await costed(writer, 1)
  const oneWriter = await costed(writer, CALLERS)
  const everyWriter = await costed(others, CALLERS)

  await doomed.call(open, redis.url, 1)
  await doomed.kill()
  const first = await writer.call(invalidate, { operations: 1 })
  const later = await writer.call(invalidate, { ms })
  return { size, idleShare, single, oneWriter, everyWriter, first, later }
}

export default {
  about:
    'Confirmed invalidations by key, on one Redis. The writer has a process of its own. All other instances share ' +
    'one more, each with its own connections, so they acknowledge one after another: a fleet on many machines waits ' +
    "less, but costs Redis the same. Redis's ceiling is the rate at which that cost would fill one core.",

  async run({ quick, wants }) {
    const results = []
    for (const size of SIZES.filter((each) => wants(`${each}`))) results.push(await measure(size, quick ? 300 : 1200))

    printTable(
      'One invalidation at a time',
      ['Instances', 'p50', 'p99', 'Redis CPU for each', 'Redis commands for each', 'Redis CPU when idle'],
      results.map(({ size, single, idleShare }) => [
        size,
        ...[single.p50, single.p99, single.redisCpu].map(millis),
        count(single.redisCommands),
        `${(idleShare * 100).toFixed(1)}%`,
      ]),
    )
    printTable(
      'After one more instance joins and is killed',
      ['Instances', 'The first invalidation', 'Later p50', 'Later p99', 'Later waits for a lease'],
      results.map(({ size, first, later }) => [
        size,
        ...[first.max, later.p50, later.p99].map(millis),
        later.slowMembers,
      ]),
    )
    for (const [field, who] of [
      ['oneWriter', 'on one instance'],
      ['everyWriter', 'spread over the other instances'],
    ] as const) {
      printTable(
        `The highest write rate: ${CALLERS} callers ${who}`,
        ['Instances', 'Invalidations per second', 'p99', 'Redis CPU for each', "Redis's ceiling per second"],
        results.map(({ size, [field]: { perSecond, p99, redisCpu } }) => [
          size,
          count(perSecond),
          millis(p99),
          millis(redisCpu),
          count(1000 / redisCpu),
        ]),
      )
    }
  },
} satisfies Scenario

import { JOB_LIMIT, MARK_LIMIT, RECORD_LIMIT, type Store } from '../../src/store/port.ts'
import { redisStore, type RedisTarget } from '../../src/store/redis/store.ts'
import { type RedisServer, startCluster, startRedis, startSentinel } from '../../test/support/redis.ts'
import { count, drive, median, millis, printTable, type Scenario } from '../harness/index.ts'

const VALUE = `cf1 a ${'x'.repeat(520)}`
const LARGE_VALUE = `cf1 a ${'x'.repeat(1_000_000)}`
const KEYS = 4800
const BATCH = 48

const range = <Item>(length: number, make: (index: number) => Item) => Array.from({ length }, (_, at) => make(at))
const keyOf = (index: number) => `bench:entry:${index % KEYS}`
const batchOf = (index: number) => range(BATCH, (at) => keyOf(index * BATCH + at))
const swapOf = (key: string, expect: string, value = VALUE) => ({ key, expect, value, ttl: 600_000 })
const record = { remove: [], marks: [], clears: [], payload: 'payload' }
const renewal = { epoch: '', after: 0, member: ['m', 1], settle: false, roster: false } as const

async function open(target: RedisTarget): Promise<Store> {
  const store = redisStore(target, { timeout: 10_000 })('bench', { up() {}, down() {} })
  await store.swap(range(KEYS, (index) => swapOf(keyOf(index), '')))
  await store.sync(renewal)
  return store
}

/** Each step, and the keys that one call covers. */
const STEPS: Record<string, [keys: number, step: (store: Store, index: number) => Promise<unknown>]> = {
  'Read one key': [1, (store, index) => store.read([keyOf(index)], true)],
  'Read 48 keys': [BATCH, (store, index) => store.read(batchOf(index), true)],
  'Swap one key': [1, (store, index) => store.swap([swapOf(keyOf(index), 'a')])],
  'Swap 48 keys': [BATCH, (store, index) => store.swap(batchOf(index).map((key) => swapOf(key, 'a')))],
  'Invalidate one key': [1, (store, index) => store.append({ ...record, remove: [`bench:gone:${index}`] })],
}

const marksOf = (round: number) => range(RECORD_LIMIT, (at) => `tag:${round}:${at}`)

/** The most that each step can ask of Redis, in an order that fills what the later ones work on. */
const LARGEST: Record<string, (store: Store) => Promise<unknown>> = {
  'Read 4,800 keys': (store) => store.read(range(KEYS, keyOf), true),
  'Swap 4,800 keys': (store) => store.swap(range(KEYS, (index) => swapOf(keyOf(index), 'a'))),
  'Swap 20 values of 1 MB': (store) => store.swap(range(20, (index) => swapOf(keyOf(index), 'a', LARGE_VALUE))),
  'Read 20 values of 1 MB': (store) => store.read(range(20, keyOf), true),
  'Scan a page': (store) => store.scan('bench:', ''),
  'Invalidate 500 keys': (store) => store.append({ ...record, remove: range(RECORD_LIMIT, keyOf) }),
  'Mark 500 tags, trimming as many': async (store) => {
    for (let round = 0; round < (2 * MARK_LIMIT) / RECORD_LIMIT; round++) {
      await store.append({ ...record, marks: marksOf(round) })
    }
  },
  'Fetch a page of marks': (store) => store.sync(renewal),
  'Add 100,000 jobs': (store) => store.jobs({ add: range(JOB_LIMIT, (index) => [`job ${index}`, 0] as const) }),
  'Renew with 100,000 jobs due': (store) => store.sync({ ...renewal, member: null, epoch: '', after: 0 }),
  'List 100,000 keys under a tag': (store) =>
    store.list(range(100_000, (index) => ({ index: 'bench:~tag', key: `bench:entry:${index}`, ttl: 600_000 }))),
}

/** The median and the longest of the commands that `task` sends, not counting those inside scripts. */
async function commandTimes({ client }: RedisServer, task: () => Promise<unknown>): Promise<number[]> {
  await client.config('SET', 'slowlog-log-slower-than', 100, 'slowlog-max-len', 10_000)
  await client.slowlog('RESET')
  await task()
  const log = (await client.slowlog('GET', 10_000)) as [number, number, number, string[]][]
  const times = log.filter(([, , , [name]]) => /^(eval|mget|scan)/.test(name!)).map(([, , micros]) => micros / 1000)
  return times.length === 0 ? [0.1, 0.1] : [median(times), Math.max(...times)]
}

export default {
  about:
    'The steps of the Redis store by themselves, with one caller and values of 530 bytes. Then the time for which ' +
    'the largest commands occupy Redis, from its slow log, where 0.1 ms stands for that or less.',

  async run({ quick, wants }) {
    await using redis = await startRedis()
    await using sentinel = await startSentinel({ replicas: 1 })
    await using cluster = await startCluster()
    const stores = await Promise.all([redis, sentinel, cluster].map(({ target }) => open(target)))

    const rates = async (tasks: ((index: number) => Promise<unknown>)[]) => {
      const rounds: number[][] = tasks.map(() => [])
      for (let round = 0; round < (quick ? 3 : 9); round++) {
        for (const [at, task] of tasks.entries()) rounds[at]!.push((await drive(task, { ms: 150 })).perSecond)
      }
      return rounds.map(median)
    }
    const rows = []
    for (const [label, [keys, step]] of Object.entries(STEPS)) {
      if (!wants(label)) continue
      const tasks = stores.map((store) => (index: number) => step(store, index))
      if (label === 'Read one key') tasks.push((index) => redis.client.get(keyOf(index)))
      const [single, watched, sharded, bare] = (await rates(tasks)).map((rate) => rate * keys)
      rows.push([label, ...[single, watched, sharded, bare].map(count)])
    }
    printTable('Keys per second', ['Step', 'Standalone', 'Sentinel', 'Cluster of three', 'Bare ioredis GET'], rows)

    const times = []
    for (const [label, task] of Object.entries(LARGEST)) {
      if (wants(label)) times.push([label, ...(await commandTimes(redis, () => task(stores[0]!))).map(millis)])
    }
    printTable('Time in Redis for one command', ['Step', 'Median', 'Longest'], times)
    await Promise.all(stores.map((store) => store.close()))
  },
} satisfies Scenario

import { connect } from 'amqplib'
import { type Cache, createCache } from '../../src/index.ts'
import { openOutbox } from '../../src/changes/outbox/index.ts'
import { startMariadb } from '../../test/support/mariadb.ts'
import { startPostgres } from '../../test/support/postgres.ts'
import { waitFor } from '../../test/support/process.ts'
import { startRabbitmq } from '../../test/support/rabbitmq.ts'
import { startRedis } from '../../test/support/redis.ts'
import {
  bytes,
  count,
  millis,
  pace,
  percentile,
  printTable,
  retainedBytes,
  type Scenario,
  sharedNow,
  startWorker,
  timed,
} from '../harness/index.ts'

const INSTANCES = 4
const WRITES_PER_SECOND = 1000
const ROWS_PER_TRANSACTION = 1000
const KEYS = 6000
const tables = { items: { cache: 'item', key: 'id' } }

let cache: Cache
let items: { getMany(keys: number[]): Promise<unknown>; peek(key: number): unknown }
let confirmedKeys = 0
let peakBytes = 0
const goneAt = new Map<number, number>()

export async function open(redis: string): Promise<void> {
  cache = createCache({ redis, prefix: 'changes', timeout: '10s' })
  items = cache.define({ name: 'item', ttl: '1h', load: (key: number) => key })
  await cache.ready()
}

export async function follow(module: string, start: string, options: object): Promise<void> {
  cache.on('change', ({ ids = [], count: keys = 0, error }) => {
    if (error) return
    confirmedKeys += keys
    peakBytes = Math.max(peakBytes, process.memoryUsage.rss())
    for (const id of ids) if (Number(id) < KEYS) goneAt.getOrInsert(Number(id), sharedNow())
  })
  await (await import(`../../src/changes/${module}/index.ts`))[start](cache, options)
}

export async function fill(): Promise<void> {
  goneAt.clear()
  const keys = Array.from({ length: KEYS }, (_, key) => key)
  await waitFor(async () => (await items.getMany(keys)) && keys.every((key) => items.peek(key) !== undefined))
}

export function held(below: number): number {
  return Array.from({ length: below }, (_, key) => items.peek(key)).filter((value) => value !== undefined).length
}

export async function confirmations(wanted: number): Promise<Map<number, number>> {
  await waitFor(() => goneAt.size >= wanted)
  return goneAt
}

export function restart(): void {
  retainedBytes()
  confirmedKeys = peakBytes = 0
}

export async function confirmed(keys: number): Promise<number> {
  await waitFor(() => confirmedKeys >= keys, { timeout: 300_000, interval: 5 })
  return peakBytes
}

interface Source {
  feed: Parameters<typeof follow>
  /** Commits a change to one key. It resolves to `true` if that included the confirmation. */
  write(key: number): Promise<unknown>
  /** Commits new rows in one transaction. */
  insert(first: number, rows: number): Promise<unknown>
  /** Whether a transaction can be of any size. */
  streams?: true
}

const stock = (series: string) =>
  `CREATE TABLE items (id INT PRIMARY KEY, n INT); INSERT INTO items SELECT seq, 0 FROM ${series}`
const range = (first: number, length: number) => Array.from({ length }, (_, index) => first + index)
const postgresSeries = (first: number, rows: number) => `generate_series(${first}, ${first + rows - 1}) AS seq`
const mariadbSeries = (first: number, rows: number) => `seq_${first}_to_${first + rows - 1}`

async function followed(
  db: { url: string; query(sql: string): Promise<unknown> },
  module: string,
  start: string,
  series: typeof postgresSeries,
): Promise<Source> {
  await db.query(stock(series(0, KEYS)))
  return {
    feed: [module, start, { url: db.url, tables }],
    write: (key) => db.query(`UPDATE items SET n = n + 1 WHERE id = ${key}`),
    insert: (first, rows) => db.query(`INSERT INTO items SELECT seq, 0 FROM ${series(first, rows)}`),
    streams: true,
  }
}

const SOURCES: Record<string, (stack: AsyncDisposableStack, redis: string) => Promise<Source>> = {
  PostgreSQL: async (stack) =>
    followed(
      stack.use(await stack.use(await startPostgres()).database()),
      'postgres',
      'followPostgres',
      postgresSeries,
    ),
  MariaDB: async (stack) =>
    followed(stack.use(await stack.use(await startMariadb()).database()), 'mysql', 'followMysql', mariadbSeries),
  async 'Outbox on PostgreSQL'(stack, redis) {
    const db = stack.use(await stack.use(await startPostgres()).database())
    await db.query(stock(postgresSeries(0, KEYS)))
    const outbox = await openOutbox(stack.use(createCache({ redis, prefix: 'changes' })), { db: db.pool, relay: false })
    return {
      feed: ['outbox', 'openOutbox', { url: db.url, interval: '50ms' }],
      write: (key) =>
        outbox.transaction(async (connection, invalidate) => {
          await connection.query(`UPDATE items SET n = n + 1 WHERE id = ${key}`)
          invalidate({ cache: 'item', key })
          return true
        }),
      // Left to the relay.
      insert: (first, rows) =>
        outbox.add(
          (sql, values) => db.query(sql, values),
          range(first, rows).map((key) => ({ cache: 'item', key })),
        ),
    }
  },
  async 'Canal on RabbitMQ'(stack) {
    const { url } = stack.use(await startRabbitmq())
    const connection = stack.adopt(await connect(url, { noDelay: true }), (each) => each.close())
    const channel = await connection.createChannel()
    await channel.assertQueue('changes')
    const insert = async (first: number, rows: number) => {
      const data = range(first, rows).map((id) => ({ id: `${id}`, n: '0' }))
      channel.sendToQueue('changes', Buffer.from(JSON.stringify({ table: 'items', type: 'INSERT', data })))
    }
    return {
      feed: ['rabbitmq', 'consumeRabbitmq', { url, queue: 'changes', format: 'canal', tables }],
      write: (key) => insert(key, 1),
      insert,
    }
  },
}

async function measure(name: string, quick: boolean) {
  await using stack = new AsyncDisposableStack()
  const redis = stack.use(await startRedis())
  const source = await SOURCES[name]!(stack, redis.url)
  const workers = range(0, INSTANCES).map(() => stack.adopt(startWorker(import.meta.url), (worker) => worker.kill()))
  const follower = workers[0]!
  await Promise.all(workers.map((worker) => worker.call(open, redis.url)))
  await follower.call(follow, ...source.feed)
  await Promise.all(workers.map((worker) => worker.call(fill)))

  // The first quarter warms the processes up.
  const [sentAt, ownAt] = [new Map<number, number>(), new Map<number, number>()]
  const write = async (key: number) => {
    sentAt.set(key, sharedNow())
    if ((await source.write(key)) === true) ownAt.set(key, sharedNow())
  }
  await pace(write, { perSecond: WRITES_PER_SECOND, ms: quick ? 1500 : 4000 })
  const doneAt = ownAt.size > 0 ? ownAt : await follower.call(confirmations, sentAt.size)
  const latencies = [...sentAt].slice(sentAt.size / 4).map(([key, at]) => doneAt.get(key)! - at)
  const left = await Promise.all(workers.map((worker) => worker.call(held, sentAt.size)))
  if (left.some((keys) => keys > 0)) throw new Error(`${name}: entries outlived their confirmation: ${left.join()}`)

  let next = KEYS + 1
  const pass = async (transactions: number, rows: number) => {
    await follower.call(restart)
    let peak = 0
    const ms = await timed(async () => {
      for (let done = 0; done < transactions; done++) await source.insert((next += rows) - rows, rows)
      peak = await follower.call(confirmed, transactions * rows)
    })
    return { rows: transactions * rows, perSecond: (transactions * rows * 1000) / ms, peak }
  }
  const many = await pass(quick ? 20 : 60, ROWS_PER_TRANSACTION)
  const large = []
  for (const rows of source.streams ? [100_000, quick ? 200_000 : 1_000_000] : []) large.push(await pass(1, rows))
  return { name, latencies, many, large }
}

export default {
  about:
    `${INSTANCES} instances in processes of their own hold every key in L1, and one of them runs the feed. Times run ` +
    'from just before a write is sent to the confirmation by all instances, so they include the write itself.',

  async run({ quick, wants }) {
    const results = []
    for (const name of Object.keys(SOURCES).filter(wants)) results.push(await measure(name, quick))
    printTable(
      `From commit to gone at ${count(WRITES_PER_SECOND)} writes per second, and the highest rate`,
      ['Source', 'p50', 'p99', `Rows per second, ${count(ROWS_PER_TRANSACTION)} to a transaction`],
      results.map(({ name, latencies, many }) => [
        name,
        ...[0.5, 0.99].map((share) => millis(percentile(latencies, share))),
        count(many.perSecond),
      ]),
    )
    printTable(
      'One large transaction',
      ['Source', 'Rows', 'Rows per second', "The follower's peak memory (RSS)"],
      results.flatMap(({ name, large }) =>
        large.map(({ rows, perSecond, peak }) => [name, count(rows), count(perSecond), bytes(peak)]),
      ),
    )
  },
} satisfies Scenario

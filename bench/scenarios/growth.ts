import assert from 'node:assert/strict'
import { startRedis } from '../../test/support/redis.ts'
import { type BenchKey, type ContenderName, nameOf, openContender } from '../contenders/index.ts'
import { makeRow, seededRandom } from '../harness/data.ts'
import {
  bytes,
  count,
  drive,
  millis,
  printTable,
  ratio,
  redisUsage,
  retainedBytes,
  type Scenario,
  startWorker,
} from '../harness/index.ts'

const CONTENDERS = ['cachefence', 'layered-loader'] as const
const CALLERS = 128
const WARM_UP_KEYS = 20_000

let loads = 0

/** Its rows share no strings, like rows from a driver. */
async function load(key: BenchKey) {
  loads++
  return JSON.parse(JSON.stringify(makeRow(nameOf(key))))
}

const open = (name: ContenderName, redis: string, prefix: string, l1: number | false) =>
  openContender(name, { redis, prefix, l1, load, concurrent: true })

/** Gets the code compiled, so that the smallest size pays for that neither in time nor in memory. */
export async function warmUp(name: ContenderName, redis: string): Promise<void> {
  const cache = await open(name, redis, 'warm-up', 100)
  await drive((index) => cache.get(`u${index}`), { operations: WARM_UP_KEYS, callers: CALLERS })
}

export async function fillAndRead(name: ContenderName, redis: string, size: number, ms: number) {
  const keys = Array.from({ length: size }, (_, index) => Buffer.from(`u${index}`).toString())
  const random = seededRandom(1)
  const order = Int32Array.from({ length: 2 ** 20 }, () => random() * size)
  const [twoLevels, l2Only] = [await open(name, redis, 'growth', size), await open(name, redis, 'growth', false)]

  const before = retainedBytes()
  const fill = await drive((index) => twoLevels.get(keys[index]!), { operations: size, callers: CALLERS })
  await drive((index) => twoLevels.get(keys[index]!), { operations: size, timeEvery: 101 })
  const heap = (retainedBytes() - before) / size

  loads = 0
  const read = async (cache: typeof l2Only, options: object) => {
    const operation = (index: number) => cache.get(keys[order[index % order.length]!]!)
    await drive(operation, { ms: ms / 2, ...options })
    return drive(operation, { ms, ...options })
  }
  const l1 = await read(twoLevels, { timeEvery: 101 })
  // In turn, so that no two callers share a read.
  const l2 = await drive((index) => l2Only.get(keys[index % size]!), { ms: ms * 2, callers: CALLERS })
  assert.equal(loads, 0, 'A cached key was loaded again')
  return { fill, l1, l2, heap }
}

async function measure(name: ContenderName, size: number, ms: number) {
  await using redis = await startRedis()
  await using worker = startWorker(import.meta.url)
  await worker.call(warmUp, name, redis.url)
  const before = await redisUsage([redis])
  const measured = await worker.call(fillAndRead, name, redis.url, size, ms)
  return { ...measured, redis: ((await redisUsage([redis])).bytes - before.bytes) / size }
}

export default {
  about:
    'Rows of 450 bytes, from a thousand keys to a million, with an L1 that holds them all and is read at random. ' +
    'Fills and L2 hits have 128 callers. The peer is layered-loader, the fastest in `core`. Memory is for each entry; ' +
    'at 1,000 keys it is mostly that of the connections.',

  async run({ quick, wants }) {
    const sizes = [1000, 10_000, 100_000, 1_000_000].slice(0, quick ? 3 : 4).filter((size) => wants(`${size}`))
    const results = []
    for (const size of sizes) {
      const [ours, peer] = await Array.fromAsync(CONTENDERS, (name) => measure(name, size, quick ? 150 : 400))
      results.push({ size, ours: ours!, peer: peer! })
    }

    const paths = { l1: 'L1 hit', l2: 'L2 hit', fill: 'Cold fill' }
    for (const [path, title] of Object.entries(paths) as [keyof typeof paths, string][]) {
      const rows = results.map(({ size, ours: { [path]: ours }, peer: { [path]: peer } }) => {
        const speed = [count(ours.perSecond), count(peer.perSecond), ratio(ours.perSecond / peer.perSecond)]
        return [size, ...speed, millis(ours.p99), millis(peer.p99)]
      })
      printTable(title, ['Keys', 'Per second', 'Peer', 'Ratio', 'p99', 'Peer'], rows)
    }
    printTable(
      'Memory for each entry',
      ['Keys', 'In the process', 'Peer', 'In Redis', 'Peer'],
      results.map(({ size, ours, peer }) => [size, ...[ours.heap, peer.heap, ours.redis, peer.redis].map(bytes)]),
    )
  },
} satisfies Scenario

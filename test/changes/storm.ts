import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises'
import * as fc from 'fast-check'
import { expect } from 'vitest'
import { FROM_SOURCE, spawnServer, waitFor } from '../support/process.ts'
import { startProxy } from '../support/proxy.ts'
import { startRedis } from '../support/redis.ts'
import { instance } from './fixture.ts'

const STORM_KEYS = 5000
export const STORM_TABLES = { items: { cache: 'item', key: 'id' } }
export const STORM_TIMEOUT = 240_000
const WRITES = 10_000
const WRITERS = 8

export interface Storm {
  /** The subpath, its function and the options, for a process of its own. */
  feed: { module: string; start: string; options: object }
  /** Runs once, with a cache of the fleet. */
  open?(cache: any): Promise<unknown>
  /** Raises a key's number by one. It is tried again if it rejects. */
  write(key: number, index: number): Promise<unknown>
  read(keys: number[]): Promise<Map<number, number>>
  restart(): Promise<void>
}

/**
 * 10,000 random writes under two instances that read, while the following process is killed twice, Redis is cut and the
 * server crashes. All keys begin cached, and a key is written twice on average, so a lost invalidation stays to be seen.
 */
export async function expectNoStaleEntryAfter(storm: Storm): Promise<void> {
  await using redis = await startRedis()
  await using proxy = await startProxy(redis)
  await using stack = new AsyncDisposableStack()
  const program = new URL('feed-process.ts', import.meta.url).pathname
  const followers: ReturnType<typeof spawnServer>[] = []
  const launch = () => {
    const argument = JSON.stringify({ redis: proxy.url, prefix: 'storm', ...storm.feed })
    followers.push(stack.use(spawnServer(process.execPath, [FROM_SOURCE, program, argument])))
    return followers.at(-1)!
  }
  const started = (follower: (typeof followers)[number]) =>
    follower.until(() => /following|standby/.test(follower.output()), { timeout: 60_000 })
  await started(launch())
  await started(launch())

  const readers = [0, 1].map(() => stack.use(instance(proxy.url, 'storm')).cache)
  const items = readers.map((cache) => cache.define({ name: 'item', ttl: '1h', loadMany: (keys) => storm.read(keys) }))
  await storm.open?.(readers[0])
  const keys = Array.from({ length: STORM_KEYS }, (_, key) => key)
  for (const each of items) await each.getMany(keys)
  const clearsBefore = followers.map((follower) => follower.output().match(/cleared.*/g) ?? []).flat()

  const plan = await fc.sample(fc.noBias(fc.nat(STORM_KEYS - 1)), { seed: 5, numRuns: WRITES })
  let next = 0
  let limit = 0
  let reading = true
  const writing = Array.from({ length: WRITERS }, async () => {
    while (next < WRITES) {
      if (next >= limit) await sleep(5)
      else {
        const index = next++
        await waitFor(() => storm.write(plan[index]!, index).then(() => true), { timeout: 120_000, what: 'a write' })
      }
    }
  })
  // Readers go for the keys that are being written.
  const reads = items.map(async (each) => {
    while (reading) {
      await each.getMany(plan.slice(Math.max(0, next - 2 * WRITERS), next + WRITERS)).catch(() => sleep(20))
      await (next >= limit ? sleep(10) : turn())
    }
  })
  /** Lets the writers go on to `count`, and returns halfway, so that the next fault hits them at work. */
  const writeUpTo = (count: number) => {
    const halfway = (limit + count) / 2
    limit = count
    return waitFor(() => next >= halfway, { timeout: 120_000, interval: 2 })
  }

  try {
    await writeUpTo(2000)
    await followers[0]!.kill()
    await started(launch())
    await writeUpTo(4000)
    proxy.cut()
    await writeUpTo(5000)
    await sleep(1200)
    proxy.heal()
    await writeUpTo(7500)
    await storm.restart()
    await writeUpTo(WRITES)
    await Promise.all(followers.map((follower) => follower.kill()))
    launch()
    await Promise.all(writing)
  } finally {
    reading = false
    next = WRITES
    await Promise.all(reads)
  }

  const truth = await storm.read(keys)
  expect(truth.values().reduce((sum, count) => sum + count)).toBeGreaterThan(WRITES * 0.99)
  const stale = async () => {
    const seen = await Promise.all(items.map((each) => each.getMany(keys)))
    return keys.filter((key) => seen.some((values) => values[key] !== truth.get(key))).length
  }
  await expect.poll(stale, { timeout: 60_000, interval: 250 }).toBe(0)
  // A clear would have hidden a lost invalidation.
  expect(followers.flatMap((follower) => follower.output().match(/cleared.*/g) ?? [])).toEqual(clearsBefore)
}

/** The statements that make the storm's table. */
export function stormTable(): string {
  const rows = Array.from({ length: STORM_KEYS }, (_, key) => `(${key}, 0)`)
  return `CREATE TABLE items (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO items VALUES ${rows.join()}`
}

export function stormQueries(db: { query(sql: string): Promise<any[]> }): Pick<Storm, 'read' | 'write'> {
  return {
    write: (key) => db.query(`UPDATE items SET n = n + 1 WHERE id = ${key}`),
    read: async (keys) =>
      new Map((await db.query(`SELECT id, n FROM items WHERE id IN (${keys.join()})`)).map(({ id, n }) => [id, n])),
  }
}

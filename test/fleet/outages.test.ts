import { expect, test } from 'vitest'
import { NotConfirmedError, WriteNotStartedError } from '../../src/index.ts'
import { freePort, waitFor } from '../support/process.ts'
import { startProxy } from '../support/proxy.ts'
import { Database, elapsed, holdInL1, PATIENT, readOnAll, startFleet } from './fleet.ts'
import { openLocal, ownRedis } from './local.ts'

const DEFAULTS = {}

async function absentRedis() {
  const port = await freePort()
  return { url: `redis://127.0.0.1:${port}`, recover: () => ownRedis({ port }) }
}

async function silentRedis() {
  const redis = await ownRedis()
  redis.pause()
  return { url: redis.url, recover: async () => redis.resume() }
}

test.each([
  ['is absent at start-up', absentRedis],
  ['accepts and never answers at start-up', silentRedis],
])('Redis %s: reads come from the loader within a second, then at once, and the cache heals', async (_, start) => {
  const redis = await start()
  const db = new Database()
  const { rows, errors, holdInL1 } = openLocal(redis, db, DEFAULTS)

  expect(await elapsed(() => rows.get('key'))).toBeLessThan(1000)
  // Were each of these to wait for the timeout, they would take 50 s.
  const readAll = async () => {
    for (let round = 0; round < 100; round++) {
      db.rows.set('key', round)
      expect(await rows.get('key')).toBe(round)
    }
  }
  expect(await elapsed(readAll)).toBeLessThan(2000)

  await redis.recover()
  await holdInL1('key')
  expect(await rows.get('key')).toBe(99)
  expect(errors.map(({ message }) => message)).toEqual([expect.stringMatching(/Redis/)])
})

test.each(['cut', 'silence'])(
  'an invalidation over a link with a %s rejects, and is delivered later',
  async (fault) => {
    const redis = await ownRedis()
    await using link = await startProxy(redis)
    const db = new Database()
    const [writer, reader] = [openLocal(link, db, DEFAULTS), openLocal(redis, db)]
    const keys = ['by key', 'by tag']
    for (const key of keys) for (const { holdInL1 } of [writer, reader]) await holdInL1(key)

    link[fault]()
    for (const key of keys) db.rows.set(key, 'new')
    await expect(writer.rows.invalidate('by key')).rejects.toThrow(NotConfirmedError)
    await expect(writer.cache.invalidateTag('tag:by tag')).rejects.toThrow(NotConfirmedError)
    await expect(writer.rows.write('other', () => expect.unreachable())).rejects.toThrow(WriteNotStartedError)
    expect(await writer.rows.getMany(keys)).toEqual(['new', 'new'])

    link.heal()
    for (let trusted = false; !trusted; await redis.client.ping()) {
      const entries = await Promise.all(keys.map((key) => writer.rows.getEntry(key)))
      expect(entries.map(({ value }) => value)).toEqual(['new', 'new'])
      trusted = entries.every(({ source }) => source === 'l1')
    }
    await expect.poll(() => reader.rows.getMany(keys)).toEqual(['new', 'new'])
  },
)

test('an invalidation while Redis is down rejects, and holds after a restart from an older snapshot', async () => {
  const redis = await ownRedis()
  const db = new Database()
  const [writer, reader] = [openLocal(redis, db), openLocal(redis, db)]
  for (const { holdInL1 } of [writer, reader]) await holdInL1('key')
  await redis.client.save()

  await redis.kill()
  db.rows.set('key', 'new')
  await expect(writer.rows.invalidate('key')).rejects.toThrow(NotConfirmedError)
  await redis.restart()
  await writer.holdInL1('key')
  expect(await writer.rows.get('key')).toBe('new')
  await expect.poll(() => reader.rows.getEntry('key')).toMatchObject({ value: 'new', source: 'l1' })
})

test('on a full Redis, invalidations are confirmed and reads come from the loader', async () => {
  const redis = await ownRedis()
  const db = new Database()
  const [writer, reader] = [openLocal(redis, db), openLocal(redis, db)]
  const changes = {
    'by key': () => writer.rows.invalidate('by key'),
    'by tag': () => writer.cache.invalidateTag('tag:by tag'),
    cleared: () => writer.rows.clear(),
  }
  for (const key of Object.keys(changes)) await reader.holdInL1(key)
  await writer.cache.ready()

  await redis.client.config('SET', 'maxmemory-policy', 'noeviction', 'maxmemory', '1')
  await expect(redis.client.set('probe', '1')).rejects.toThrow('OOM')
  for (const [key, change] of Object.entries(changes)) {
    db.rows.set(key, 'new')
    await change()
    expect([await reader.rows.get(key), await writer.rows.get(key)]).toEqual(['new', 'new'])
  }

  await redis.client.config('SET', 'maxmemory', '0')
  for (const key of Object.keys(changes)) {
    await reader.holdInL1(key)
    expect(await reader.rows.get(key)).toBe('new')
  }
})

test('a primary that is demoted fails invalidations, and the cache heals once it is promoted again', async () => {
  const redis = await ownRedis()
  const db = new Database()
  const { rows, holdInL1 } = openLocal(redis, db, PATIENT)
  await holdInL1('key')

  await redis.client.replicaof('127.0.0.1', await freePort())
  db.rows.set('key', 'new')
  await expect(rows.invalidate('key')).rejects.toThrow(NotConfirmedError)
  expect(await rows.get('key')).toBe('new')

  await redis.client.replicaof('NO', 'ONE')
  await holdInL1('key')
  expect(await rows.get('key')).toBe('new')
})

test('no process crashes when background refreshes fail and every connection drops, again and again', async () => {
  const member = { define: { ttl: '50ms', staleWhileRevalidate: '1m' } }
  const { redis, db, instances } = await startFleet([member, member])
  const [a, b] = instances
  await readOnAll(instances, 'key')
  db.afterRead = () => Promise.reject(new Error('the database is down'))
  await waitFor(async () => {
    await readOnAll(instances, 'key')
    return (await Promise.all([a.errors(), b.errors()])).flat().some((error) => error.includes('database is down'))
  })

  for (let drop = 0; drop < 5; drop++) {
    const calls = instances.flatMap((each) => [each.get('key'), each.invalidate('other'), each.refresh('key')])
    const drops = ['pubsub', 'normal'].map((type) => redis.client.client('KILL', 'TYPE', type))
    await Promise.all([Promise.allSettled(calls), ...drops])
    await Promise.all(instances.map((each) => waitFor(() => each.ready().then(() => true))))
  }

  db.afterRead = () => {}
  db.rows.set('key', 'new')
  await waitFor(() => a.invalidate('key').then(() => true))
  await holdInL1(instances, 'key')
  expect(await readOnAll(instances, 'key')).toEqual(['new', 'new'])
  expect(instances.map(({ process }) => process.output())).toEqual(['', ''])
})

import { expect, test } from 'vitest'
import { CorruptEntryError } from '../../src/index.ts'
import { Gate } from '../support/gate.ts'
import { Database, PATIENT } from './fleet.ts'
import { openLocal, ownRedis } from './local.ts'

const NO_L1 = { l1: false }

const DAMAGE = {
  text: (client, key) => client.set(key, 'garbage'),
  'an empty string': (client, key) => client.set(key, ''),
  'JSON of another library': (client, key) => client.set(key, '{"value":"foreign","expires":null}'),
  'bytes that are not UTF-8': (client, key) => client.set(key, Buffer.from([0xff, 0xfe, 0, 0x80])),
  'a header cut short': async (client, key) => client.set(key, (await client.get(key)).slice(0, 40)),
  'a value cut short': async (client, key) => client.set(key, (await client.get(key)).slice(0, -2)),
  'a hash': (client, key) => client.multi().del(key).hset(key, 'a', 'b').exec(),
  'a list': (client, key) => client.multi().del(key).rpush(key, 'a').exec(),
  'a stream': (client, key) => client.multi().del(key).xadd(key, '*', 'a', 'b').exec(),
}

test.each(Object.keys(DAMAGE))("%s under an entry's key is reported, reloaded and overwritten", async (kind) => {
  const redis = await ownRedis()
  const db = new Database()
  const { cache, rows, errors } = openLocal(redis, db, PATIENT, NO_L1)
  await cache.ready()
  await rows.getMany(['key', 'neighbour'])
  await expect.poll(() => rows.getEntry('key')).toMatchObject({ source: 'l2' })

  await DAMAGE[kind](redis.client, 'fleet:row:key')
  db.rows.set('key', 'reloaded')
  expect(await rows.getMany(['key', 'neighbour'])).toEqual(['reloaded', 'old'])
  await expect.poll(() => rows.getEntry('key')).toMatchObject({ value: 'reloaded', source: 'l2' })
  expect(errors).toEqual([expect.any(CorruptEntryError)])
  expect(await redis.client.pttl('fleet:row:key')).toBeGreaterThan(0)
})

/** Leaves every kind of key in Redis, and three entries that are void: by key, by tag, and by `clear`. */
async function afterInvalidations(redis, prefix) {
  const db = new Database()
  const open = (define) => openLocal(redis, db, { ...PATIENT, prefix }, define)
  const [a, b, bare] = [open(), open(), open(NO_L1)]
  await Promise.all([a, b, bare].map(({ cache }) => cache.ready()))
  const change = async (key, invalidate) => {
    await b.holdInL1(key)
    const stored = await redis.client.get(`${prefix}:row:${key}`)
    db.rows.set(key, 'new')
    await invalidate()
    return stored
  }
  const cleared = await change('cleared', () => a.rows.clear())
  await change('by key', () => a.rows.invalidate('by key', { again: '10m' }))
  const tagged = await change('tagged', () => a.cache.invalidateTag('tag:tagged'))
  await b.holdInL1('live')
  // Void entries stay in Redis until a background task gets to them. Here it never has.
  const linger = async () => {
    await redis.client.set(`${prefix}:row:cleared`, cleared, 'PX', 600_000)
    await redis.client.set(`${prefix}:row:tagged`, tagged, 'PX', 600_000)
  }
  return { db, a, b, bare, open, linger }
}

test.each([
  ['evicted', (client, key) => client.del(key)],
  ['overwritten with garbage', (client, key) => client.set(key, 'garbage')],
])('no invalidated value comes back when any one key is %s', async (_, harm) => {
  const redis = await ownRedis()
  await (await afterInvalidations(redis, 'census')).linger()
  const suffixes = (await redis.client.keys('*census*')).toSorted()
  expect(suffixes.filter((key) => key.includes('~')).length).toBeGreaterThan(1)

  const trial = async (key, index) => {
    const prefix = `trial${index}`
    const { db, a, b, bare, open, linger } = await afterInvalidations(redis, prefix)
    await linger()
    await harm(redis.client, key.replace('census', prefix))

    db.rows.set('live', 'new')
    await a.cache.invalidateTag('tag:live')
    for (const { rows } of [b, bare, open(), a]) {
      expect(await rows.getMany(['live', 'cleared', 'tagged', 'by key']), key).toEqual(['new', 'new', 'new', 'new'])
    }
    await b.holdInL1('live')
  }
  await Promise.all(suffixes.map(trial))
})

test('a slow load cannot fill a key that was invalidated and then evicted', async () => {
  const redis = await ownRedis()
  const db = new Database()
  const [a, b] = [openLocal(redis, db, PATIENT, NO_L1), openLocal(redis, db, PATIENT, NO_L1)]
  await Promise.all([a.cache.ready(), b.cache.ready()])
  const gate = new Gate()
  db.afterRead = () => gate.arrivals === 0 && gate.pass()
  const slowRead = a.rows.get('key')
  await gate.reached()

  db.rows.set('key', 'new')
  await b.rows.invalidate('key')
  await b.rows.get('key')
  await redis.client.del('fleet:row:key')
  gate.open()
  await slowRead
  expect([await a.rows.get('key'), await b.rows.get('key')]).toEqual(['new', 'new'])
})

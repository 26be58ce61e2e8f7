import { expect, test } from 'vitest'
import { createWorld } from './world.ts'

function adopting(adopt = {}) {
  const world = createWorld()
  const options = { tags: (_, key) => [`row:${key}`], adopt: { key: 'legacy:{key}', ...adopt } }
  const put = (key, value) => world.store.swap([{ key: `legacy:${key}`, expect: '', value, ttl: 3_600_000 }])
  const old = async (key) => (await world.store.read([`legacy:${key}`], false)).values[0]
  for (const key of [1, 2, 3]) world.db.rows.set(key, 'loaded')
  return { ...world, a: world.rows(options), another: () => world.rows(options), put, old }
}

test('a first miss takes the old value, and leaves it for the old code', async () => {
  const { a, another, db, old, put } = adopting({ key: (key) => `legacy:${key}`, decode: (text) => text.slice(2) })
  await put(1, 'v:adopted')
  expect([await a.get(1), await another().get(1), await a.get(2)]).toEqual(['adopted', 'adopted', 'loaded'])
  expect([db.loads, await old(1)]).toEqual([[2], 'v:adopted'])
})

const KEY_CHANGES = {
  invalidate: ({ a }) => a.invalidate(1),
  'an instance without the definition': ({ instance }) => instance().invalidate('row', 1),
  refresh: ({ a }) => a.refresh(1),
  write: ({ a }) => a.write(1, () => {}),
}

test.each(Object.keys(KEY_CHANGES))('%s removes the old key, and what is written back is not adopted', async (name) => {
  const world = adopting({ for: '1h' })
  await world.a.cache.ready()
  await world.put(1, '"old"')
  await KEY_CHANGES[name](world)
  expect(await world.old(1)).toBeNull()
  await world.put(1, '"old"')
  await world.clock.advance(61_000)
  expect(await world.another().get(1)).toBe('loaded')
})

test.each([
  ['its tag', (a) => a.cache.invalidateTag('row:1')],
  ['a tag that only the loader could know', (a) => a.cache.invalidateTag('org:7')],
  ['its cache', (a) => a.clear()],
])('no old value is served or adopted after an invalidation of %s', async (_, invalidate) => {
  const { a, put } = adopting()
  for (const key of [1, 2]) await put(key, '"old"')
  expect(await a.get(1)).toBe('old')
  await invalidate(a)
  expect(await a.getMany([1, 2])).toEqual(['loaded', 'loaded'])
})

test('adoption ends for the whole fleet, and an old value that does not decode is a reported miss', async () => {
  const { a, another, clock, errors, put } = adopting({ for: '10s' })
  await Promise.all([put(1, 'not JSON'), put(2, '"old"')])
  expect([await a.get(1), errors[0].name]).toEqual(['loaded', 'CorruptEntryError'])
  await clock.advance(10_100)
  expect(await another().get(2)).toBe('loaded')
})

test('an instance whose definition has dropped adopt still stops the adoption of a key', async () => {
  const { db, rows, store } = createWorld()
  const [before, after] = [rows({ adopt: { key: 'legacy:{key}', for: '7d' } }), rows()]
  await Promise.all([before.cache.ready(), after.cache.ready()])
  await store.swap([{ key: 'legacy:1', expect: '', value: '"old"', ttl: 3_600_000 }])
  db.rows.set(1, 'new')
  await after.invalidate(1)
  expect(await before.get(1)).toBe('new')
})

import { expect, test } from 'vitest'
import { runtimeOf } from '../../src/cache/runtime.ts'
import { CycleError } from '../../src/index.ts'
import { Gate } from '../support/gate.ts'
import { createWorld, range, watch } from './world.ts'

test('a cycle is a prompt error that names it', async () => {
  const cache = createWorld().instance()
  const self = cache.define({ name: 'self', ttl: '1m', load: (key) => self.get(key) })
  const x = cache.define({ name: 'x', ttl: '1m', load: (key) => y.get(key) })
  const y = cache.define({ name: 'y', ttl: '1m', load: (key) => x.get(key) })
  await expect(self.get(1)).rejects.toThrow('test:self:1 → test:self:1')
  await expect(x.get(1)).rejects.toThrow('test:x:1 → test:y:1 → test:x:1')
  const both = await Promise.allSettled([x.get(2), y.get(2)])
  for (const { reason } of both) expect(reason).toBeInstanceOf(CycleError)
})

test('nested loads run in the slot of the load that waits for them', async () => {
  const cache = createWorld().instance({ limit: { concurrency: 1 } })
  const inner = cache.define({ name: 'inner', ttl: '1m', load: (key) => key })
  const outer = cache.define({ name: 'outer', ttl: '1m', load: (key) => inner.getMany([key, Number(key) + 1]) })
  const reads = await Promise.all([outer.get(1), outer.get(2), inner.get(3), inner.get(2)])
  expect(reads).toEqual([[1, 2], [2, 3], 3, 2])
})

test('an entry built from its own cache is stored again after its own tag was invalidated', async () => {
  const { db, rows } = createWorld()
  const a = rows({
    tags: (_, key) => [`node:${key}`],
    load: async (key) => [await db.load(key), key === 'leaf' && (await a.get('root'))],
  })
  await a.get('leaf')
  await a.cache.invalidateTag('node:leaf')
  db.loads.length = 0
  for (const _ of range(10)) await a.get('leaf')
  expect(db.loads.length).toBe(1)
})

test('nested loads stay near the limit of their cache', async () => {
  const { clock, db, instance } = createWorld()
  const cache = instance()
  const users = cache.define({ name: 'user', ttl: '1m', load: db.load })
  const load = (team) => users.getMany(range(64).map((n) => `${team}.${n}`))
  const teams = cache.define({ name: 'team', ttl: '1m', load })
  const gate = db.hold()
  const reading = teams.getMany(range(64))
  await clock.advance(10)
  gate.open()
  await reading
  expect(db.mostRunning).toBeLessThanOrEqual(256)
})

test('nested loads on two instances do not wait for leases that are queued behind each other', async () => {
  const { clock, instance } = createWorld()
  const gate = new Gate()
  const [a, b] = range(2).map(() => {
    const cache = instance({ limit: { concurrency: 1 } })
    const inner = cache.define({ name: 'inner', ttl: '1m', load: (key) => key })
    return {
      inner,
      outer: cache.define({ name: 'outer', ttl: '1m', load: (key) => gate.pass(key).then((k) => inner.get(k)) }),
    }
  })
  const reads = [watch(a.outer.get('x')), watch(b.outer.get('y'))]
  await gate.reached(2)
  reads.push(watch(a.inner.get('y')), watch(b.inner.get('x')))
  await clock.advance(10)
  gate.open()
  await clock.advance(31_000)
  expect(reads.map((read) => read.value ?? read.error?.name)).toEqual(['x', 'y', 'y', 'x'])
})

test('keys that share a call of loadMany may be built from each other', async () => {
  const { rows } = createWorld()
  const build = async (key) => [key, key === 'leaf' ? `${await a.get('root')}/leaf` : key]
  const a = rows({ load: undefined, loadMany: async (keys) => new Map(await Promise.all(keys.map(build))) })
  expect(await a.get('leaf')).toBe('root/leaf')
  await a.clear()
  expect(await Promise.all([a.get('leaf'), a.get('root')])).toEqual(['root/leaf', 'root'])
})

test('the tags that a batch inherits count against the bytes of L1', async () => {
  const { instance } = createWorld()
  const cache = instance()
  const users = cache.define({ name: 'user', ttl: '1m', load: (id: number) => id, tags: (id) => [`user:${id}`] })
  const loadMany = async (ids) => new Map((await users.getMany(ids)).map((id) => [id, id]))
  const cards = cache.define({ name: 'card', ttl: '1m', loadMany, l1: { maxBytes: '100kb' } })
  await cards.getMany(range(300))
  const { l1 } = runtimeOf(cache).spaces.get('card')
  const tagBytes = range(300)
    .flatMap((id) => l1.get(`${id}`)?.tags ?? [])
    .reduce((sum, [tag]) => sum + tag.length, 0)
  expect(tagBytes).toBeLessThanOrEqual(102_400)
})

test('a true cycle between the keys of one call of loadMany is still an error', async () => {
  const { rows } = createWorld()
  const build = async (key) => [key, await a.get(key === 'x' ? 'y' : 'x')]
  const a = rows({ load: undefined, loadMany: async (keys) => new Map(await Promise.all(keys.map(build))) })
  await expect(a.getMany(['x', 'y'])).rejects.toThrow(CycleError)
})

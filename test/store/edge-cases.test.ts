import { expect, onTestFinished, test } from 'vitest'
import { createCache } from '../../src/index.ts'
import { range } from '../core/world.ts'
import { startRedis } from '../support/redis.ts'

async function onRedis(options = {}) {
  const server = await startRedis({ config: { 'maxmemory-policy': 'noeviction' } })
  onTestFinished(() => server.kill())
  const instance = () => {
    const cache = createCache({ redis: server.target, prefix: 'test' }).on('error', () => {})
    onTestFinished(async () => void (await cache.close()))
    return cache
  }
  const cache = instance()
  const a = cache.define({ name: 'row', ttl: '1h', l1: false, ...options })
  return { server, instance, cache, a, fill: () => server.client.config('SET', 'maxmemory', '1') }
}

test('on a full Redis, entries are hit after a run of misses', async () => {
  let loads = 0
  const { a, fill } = await onRedis({ load: (key) => (loads++, key) })
  await a.getMany(range(500))
  await fill()
  loads = 0
  await a.getMany(range(500))
  expect(loads).toBe(0)
})

test('on a full Redis, minRowVersion still holds', async () => {
  let version = 0
  const { a, fill } = await onRedis({ rowVersion: (row) => row.version, load: () => ({ version: ++version }) })
  await a.invalidate(1, { minRowVersion: 2 })
  await fill()
  expect(await a.get(1)).toEqual({ version: 2 })
})

test('on a full Redis, a refreshAll that says it voided nothing has left the entries', async () => {
  const { a, fill, server } = await onRedis({ load: (key) => key })
  await a.getMany(range(100))
  await fill()
  await expect(a.refreshAll()).rejects.toThrow('voided nothing')
  expect((await server.client.keys('test:row:*')).length).toBe(100)
})

test('a purge without the definition removes an entry that a restart brought back', async () => {
  const { a, cache, instance, server } = await onRedis({ load: (key) => key })
  await a.get('ada')
  await cache.close()
  await server.client.save()
  await server.restart()
  await instance().invalidate('row', 'ada', { purge: true })
  expect(await server.client.exists('test:row:ada')).toBe(0)
})

test('on Redis, no set after a clear is lost', async () => {
  const { a } = await onRedis()
  const setAll = (value) =>
    Promise.all(
      range(50).map(async (lane) => {
        for (const n of range(100)) await a.set(`${lane}.${n}`, value)
      }),
    )
  await setAll('old')
  await a.clear()
  await setAll('new')
  const values = await a.getMany(range(50).flatMap((lane) => range(100).map((n) => `${lane}.${n}`)))
  expect(values.filter((value) => value !== 'new').length).toBe(0)
})

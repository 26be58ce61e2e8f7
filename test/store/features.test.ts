import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { startCluster, startRedis, startSentinel } from '../support/redis.ts'
import { invalidateEverything, openCatalogue } from './catalogue.ts'

// A stalled machine must not set off a failover here.
const config = { 'maxmemory-policy': 'noeviction' }
const TOPOLOGIES = {
  standalone: () => startRedis({ config }).then((redis) => ({ ...redis, primaries: [redis] })),
  Sentinel: () =>
    startSentinel({ replicas: 1, downAfter: 60_000, config }).then((set) => ({ ...set, primaries: [set.primary] })),
  Cluster: () =>
    startCluster({ config: { ...config, 'cluster-node-timeout': 60_000 } }).then((cluster) => ({
      ...cluster,
      primaries: cluster.servers,
    })),
}

describe.each(Object.keys(TOPOLOGIES))('a cache on %s', (kind) => {
  let servers
  beforeAll(async () => void (servers = await TOPOLOGIES[kind]()))
  afterAll(() => servers.stop())

  const onEach = (task) => Promise.all(servers.primaries.map(task))
  const entriesOf = ({ prefix }) => onEach(({ client }) => client.keys(`${prefix}:product:*`))

  test('loads once, and invalidates, refreshes and purges in every way', async () => {
    const shop = await openCatalogue(servers.target)
    const { cache, products, ids, change, expectCurrent } = shop
    const group = (remainder) => ids.filter((id) => id % 3 === remainder)
    expect(await expectCurrent()).toBe(ids.length)
    for (const keys of await entriesOf(shop)) expect(keys.length).toBeGreaterThan(10)

    await products.invalidateMany(change(ids.slice(0, 50)))
    expect(await expectCurrent()).toBe(50)
    change(group(1))
    await cache.invalidateTag('group:1')
    expect(await expectCurrent()).toBe(group(1).length)
    change(ids)
    await products.clear()
    expect(await expectCurrent()).toBe(ids.length)
    await products.write(7, () => change([7]))
    expect(await expectCurrent()).toBe(1)

    await products.refresh(change([8])[0])
    expect(await expectCurrent()).toBe(0)
    shop.rows[8]--
    await products.rollback(8)
    expect(await expectCurrent()).toBe(0)
    change(group(2))
    expect(await cache.refreshTag('group:2')).toMatchObject({ loaded: group(2).length })
    expect(await expectCurrent()).toBe(0)
    change(ids)
    expect(await products.refreshAll()).toMatchObject({ loaded: ids.length })
    expect(await expectCurrent()).toBe(0)

    await cache.invalidateTag('group:0', { purge: true })
    expect((await entriesOf(shop)).flat()).toHaveLength(ids.length - group(0).length)
    await products.clear({ purge: true })
    expect((await entriesOf(shop)).flat()).toEqual([])
    expect(await products.warm(ids)).toMatchObject({ loaded: ids.length })
    expect(await expectCurrent()).toBe(0)
    await products.invalidate(9, { again: '100ms' })
    change([9])
    await expect.poll(() => shop.instances[1].products.get(9)).toBe(shop.rows[9])
  })

  test('serves nothing old after FLUSHALL, though the members are forgotten', async () => {
    const shop = await openCatalogue(servers.target)
    await shop.expectCurrent()
    await onEach(({ client }) => client.flushall())
    await invalidateEverything(shop)
    expect(await shop.expectCurrent()).toBeGreaterThanOrEqual(shop.ids.length)
    await shop.expectToHeal()
  })

  test('invalidates and answers while memory is full', async () => {
    const shop = await openCatalogue(servers.target)
    await shop.expectToHeal()
    const limitMemory = (bytes) => onEach(({ client }) => client.config('SET', 'maxmemory', bytes))
    await limitMemory(1)
    try {
      expect(await shop.expectCurrent()).toBe(0)
      await invalidateEverything(shop)
      await shop.expectCurrent()
    } finally {
      await limitMemory(0)
    }
    await shop.expectToHeal()
  })

  test('brings nothing back when a server restarts from an older snapshot', async () => {
    const shop = await openCatalogue(servers.target)
    await shop.expectCurrent()
    await onEach(({ client }) => client.save())
    await invalidateEverything(shop)
    for (const server of servers.primaries) {
      await server.restart()
      expect(await server.client.keys(`${shop.prefix}:product:*`)).not.toEqual([])
      await shop.expectToHeal()
    }
  })
})

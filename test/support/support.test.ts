import { existsSync } from 'node:fs'
import { Cluster, Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { sleep } from '../../src/base/clock.ts'
import { spawnServer, waitFor } from './process.ts'
import { startProxy } from './proxy.ts'
import { startCluster, startRedis, startSentinel } from './redis.ts'
import { VirtualClock } from './virtual-clock.ts'

test('a Redis runs on the recommended configuration and restarts from its snapshot', async () => {
  await using redis = await startRedis({ config: { requirepass: 'secret' } })
  expect(await redis.info('maxmemory_policy')).toBe('volatile-lru')
  await redis.client.set('key', 'saved')
  await redis.client.save()
  await redis.client.set('key', 'lost')
  await redis.restart()
  expect(await redis.client.get('key')).toBe('saved')
  await redis.stop()
  await redis.restart()
  expect(await redis.client.ping()).toBe('PONG')
})

test('the sentinels fail over', async () => {
  await using set = await startSentinel()
  await set.sentinels[0].client.call('SENTINEL', 'FAILOVER', set.name)
  await expect.poll(async () => (await set.currentPrimary()).port).not.toBe(set.primary.port)
})

test('a cluster spreads keys over its shards', async () => {
  await using cluster = await startCluster({ replicas: 1 })
  const client = new Cluster(cluster.target.cluster)
  onTestFinished(() => client.disconnect())
  for (const key of ['a', 'b', 'c']) await client.set(key, 1)
  expect(await Promise.all(cluster.shards.map(({ primary }) => primary.client.dbsize()))).toEqual([1, 1, 1])
})

test('a proxy that holds replies lets requests through, and delivers the replies once healed', async () => {
  await using redis = await startRedis()
  await using proxy = await startProxy(redis)
  const client = new Redis(proxy.url)
  onTestFinished(() => client.disconnect())
  await client.ping()
  proxy.silence('replies')
  const reply = client.set('key', 'value')
  await waitFor(() => redis.client.get('key'))
  expect(await Promise.race([reply, Promise.resolve('held')])).toBe('held')
  proxy.heal()
  expect(await reply).toBe('OK')
})

test('servers and folders go when their process is killed', async () => {
  const script = `
    const { startRedis } = await import(${JSON.stringify(new URL('redis.ts', import.meta.url))})
    const redis = await startRedis()
    console.log(JSON.stringify({ dir: redis.dir, url: redis.url }))`
  await using owner = spawnServer(process.execPath, ['--input-type=module', '--eval', script])
  const { dir, url } = await owner.until(() => JSON.parse(owner.output()))
  const client = new Redis(url, { retryStrategy: () => null }).on('error', () => {})
  await client.ping()
  await owner.kill()
  await expect.poll(() => existsSync(dir)).toBe(false)
  await expect.poll(() => client.status).toBe('end')
})

test('a missing program is a failure that names it', async () => {
  const server = spawnServer('no-such-program', [])
  await expect(server.until(() => false)).rejects.toThrow(/no-such-program ENOENT/)
})

test('virtual time passes only as far as asked', async () => {
  const clock = new VirtualClock()
  const fired = []
  for (const ms of [30, 10, 20]) clock.after(ms, () => fired.push(clock.now()))
  await clock.advance(25)
  expect(fired).toEqual([10, 20])
  await clock.run(sleep(clock, 100))
  expect([clock.now(), fired]).toEqual([125, [10, 20, 30]])
})

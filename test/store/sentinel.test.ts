import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { connectNodes } from '../../src/store/redis/nodes.ts'
import { spawnServer, waitFor } from '../support/process.ts'
import { startProxy } from '../support/proxy.ts'
import { startSentinel } from '../support/redis.ts'
import { append, everyStep, lineageAt, listen, openRedis, sync } from './support.ts'

let set
beforeAll(async () => void (set = await startSentinel({ replicas: 1, downAfter: 30_000 })))
afterAll(() => set.stop())

test('finds the other sentinels through one', async () => {
  const store = openRedis({ ...set.target, sentinels: [set.sentinels[1].url] })
  await everyStep(store)
  expect(store.told).toEqual(['up'])
})

test('works without a minority of the sentinels, and is down without a majority', async () => {
  const proxies = await Promise.all(set.sentinels.map(startProxy))
  await using _ = { [Symbol.asyncDispose]: () => Promise.all(proxies.map((proxy) => proxy.stop())) }
  const natMap = Object.fromEntries(
    set.sentinels.map(({ port }, index) => [`127.0.0.1:${port}`, { host: '127.0.0.1', port: proxies[index].port }]),
  )
  proxies[0].silence()
  // The last sentinel is named twice, and still has one vote.
  const sentinels = [...proxies.map(({ url }) => url), set.sentinels[2].url]
  const store = openRedis({ ...set.target, sentinels, natMap })
  await everyStep(store)

  proxies[0].cut()
  proxies[1].cut()
  await expect.poll(() => store.read(['key'], true).catch(String)).toContain('No majority of the sentinels')
  await expect(append(store)).rejects.toThrow('No majority of the sentinels')
  proxies[1].heal()
  await expect.poll(() => store.told).toEqual(['up', 'down', 'up'])
})

test('explains a wrong name, and a sentinel given as a server', async () => {
  await expect(openRedis({ ...set.target, name: 'other' }).ready()).rejects.toThrow('They monitor none of that name')
  await expect(openRedis(set.sentinels[0].url).ready()).rejects.toThrow('runs in sentinel mode')
})

test('lets a script exit without close, but not before its answer', async () => {
  const args = [join(import.meta.dirname, 'one-read.ts'), JSON.stringify(set.target), '10000']
  const script = spawnServer(process.execPath, args)
  expect([await script.exited, script.output()]).toEqual([0, 'answered\n'])
})

test('gives tools a client for the primary and each replica', async () => {
  for (const target of [set.target, set.primary.url]) {
    using all = await connectNodes(target)
    const ports = await Promise.all(
      all.nodes.map(async ({ role, client }) => [role, await client.config('GET', 'port')]),
    )
    expect(ports).toEqual([
      ['primary', ['port', String(set.primary.port)]],
      ['replica', ['port', String(set.replicas[0].port)]],
    ])
  }
})

test('in a manual failover, never lets the old primary count once the new one is used', async () => {
  const first = openRedis(set.target)
  const stores = [first, openRedis(set.target, { prefix: first.prefix })]
  const heard = await listen(first, 'news')
  const { epoch } = await append(first)
  const lineage = await lineageAt(first)

  let lastSentToOld = 0
  let firstAnswerOfNew = Infinity
  const follow = (store) =>
    waitFor(
      async () => {
        const sentAt = performance.now()
        if ((await append(store)).epoch === epoch) return void (lastSentToOld = sentAt)
        return (firstAnswerOfNew = Math.min(firstAnswerOfNew, performance.now()))
      },
      { interval: 1 },
    )
  await set.sentinels[0].client.call('SENTINEL', 'FAILOVER', set.name)
  await Promise.all(stores.map(follow))

  expect(lastSentToOld).toBeGreaterThan(0)
  expect(lastSentToOld).toBeLessThan(firstAnswerOfNew)
  expect(await set.primary.info('role')).toBe('master')
  await expect.poll(() => lineageAt(first)).not.toBe(lineage)
  await expect.poll(() => first.told.at(-1)).toBe('up')
  first.publish('news', 'again')
  await expect.poll(() => heard).toEqual(['again'])
  expect((await sync(openRedis(set.target, { prefix: first.prefix }))).epoch).toBe((await sync(first)).epoch)
})

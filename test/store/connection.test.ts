import { AsyncLocalStorage } from 'node:async_hooks'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { StoreError } from '../../src/base/errors.ts'
import { freePort, spawnServer } from '../support/process.ts'
import { startProxy } from '../support/proxy.ts'
import { startRedis } from '../support/redis.ts'
import { append, everyStep, fresh, listen, openRedis, range, stamped, sync } from './support.ts'

let redis
beforeAll(async () => void (redis = await startRedis()))
afterAll(() => redis.stop())

const state = (store) => expect.poll(() => store.told.at(-1))

/** Whether the promise rejects without any input or timer. */
const rejectsAtOnce = (promise) =>
  Promise.race([promise.catch((error) => error instanceof StoreError), new Promise(setImmediate)])

test('with Redis absent at first, says so once, rejects at once, and heals', async () => {
  const port = await freePort()
  const store = openRedis(`redis://127.0.0.1:${port}`)
  await expect(store.read(['key'], true)).rejects.toThrow(`Redis at 127.0.0.1:${port} cannot be used: connect ECONNREF`)
  await expect(store.ready()).rejects.toThrow(StoreError)
  expect(await rejectsAtOnce(append(store))).toBe(true)

  await using _late = await startRedis({ port })
  await state(store).toBe('up')
  await everyStep(store)
  expect(store.told).toEqual(['down', 'up'])
})

test('gives up on a server that accepts and never answers, and heals', async () => {
  await using proxy = await startProxy(redis)
  proxy.silence()
  const store = openRedis(proxy.url, { timeout: 300 })
  await expect(store.read(['key'], true)).rejects.toThrow('did not answer within 300 ms')
  expect(await rejectsAtOnce(store.read(['key'], true))).toBe(true)
  proxy.heal()
  await state(store).toBe('up')
})

test('never sends a write again, whose reply was lost', async () => {
  await using proxy = await startProxy(redis)
  const store = openRedis(proxy.url)
  const observer = openRedis(redis.url, { prefix: store.prefix })
  await append(store)
  proxy.silence('replies')
  const lost = append(store).catch((error) => error)
  await expect.poll(async () => (await sync(observer)).position).toBe(2)
  proxy.cut()
  expect(await lost).toBeInstanceOf(StoreError)
  await state(store).toBe('down')
  proxy.heal()
  await state(store).toBe('up')
  expect((await append(store)).position).toBe(3)
})

test('notices that its subscription died silently, and subscribes again', async () => {
  await using proxy = await startProxy(redis)
  const store = openRedis(proxy.url, { timeout: 1000 })
  const heard = await listen(store, 'news')
  const home = proxy.links().find(({ opening }) => opening.includes('ssubscribe'))!
  home.silence()
  await expect(sync(store)).rejects.toThrow('did not answer')
  await expect.poll(() => store.told).toEqual(['up', 'down', 'up'])
  store.publish('news', 'again')
  await expect.poll(() => heard).toEqual(['again'])
})

test('does not take a stall of its own process for a dead server', async () => {
  const store = openRedis(redis.url, { timeout: 400 })
  await state(store).toBe('up')
  const told = [...store.told]
  const read = store.read(['key'], false)
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200)
  expect((await read).values).toEqual([null])
  expect(store.told).toEqual(told)
})

test('replaces a connection that was closed while idle, without going down', async () => {
  await using strict = await startRedis({ config: { timeout: 1 } })
  const store = openRedis(strict.url)
  await listen(store, 'news')
  const clients = async () => String(await strict.client.client('LIST')).match(/^id=\d+(?=.*cmd=mget)/gm)
  await store.read(['key'], false)
  const [idle] = await clients()
  await expect.poll(async () => (await clients()) ?? []).not.toContain(idle)
  await store.read(['key'], false)
  expect(store.told).toEqual(['up'])
})

test('reads more at once than Redis lets a subscriber have waiting', async () => {
  const store = openRedis(redis.url)
  await listen(store, 'news')
  const key = `${store.prefix}:large`
  await store.swap([{ ...fresh(key), value: stamped('a', 'x'.repeat(1_000_000)) }])
  const keys = range(40, () => key)
  expect((await store.read(keys, true)).values.filter(Boolean)).toHaveLength(40)
  expect(store.told).toEqual(['up'])
})

test('is down while its server is a replica, and up again after the promotion', async () => {
  await using demoted = await startRedis()
  const store = openRedis(demoted.url)
  await append(store)
  await demoted.client.replicaof('127.0.0.1', await freePort())
  await expect(append(store)).rejects.toThrow(StoreError)
  await expect.poll(() => store.ready().catch(String)).toContain('is a replica, not the primary')
  await demoted.client.replicaof('NO', 'ONE')
  await state(store).toBe('up')
  await everyStep(store)
})

test('goes on after the scripts are flushed', async () => {
  const store = openRedis(redis.url)
  await everyStep(store)
  await redis.client.script('FLUSH')
  await everyStep(store)
  expect(store.told).toEqual(['up'])
})

test('rejects what is in flight when closed, and leaves no connection', async () => {
  await using proxy = await startProxy(redis)
  await openRedis(proxy.url).close()
  const store = openRedis(proxy.url)
  await store.ready()
  proxy.silence('replies')
  const read = store.read(['key'], true)
  await store.close()
  await expect(read).rejects.toThrow('closed')
  proxy.heal()
  await expect.poll(() => proxy.links()).toEqual([])
  expect(store.told).toEqual(['up'])
})

test('keeps no async context of a caller alive', async () => {
  const storage = new AsyncLocalStorage()
  let store
  const request = await (async () => {
    const context = {}
    await storage.run(context, () => (store = openRedis(redis.url)).read(['key'], true))
    return new WeakRef(context)
  })()
  await expect.poll(() => sleep(1).then(() => (gc(), request.deref()))).toBeUndefined()
  expect(store.told).toEqual(['up'])
})

test('lets a script exit without close, but not before its answer, whether Redis is slow, silent or absent', async () => {
  await using slow = await startProxy(redis)
  await using silent = await startProxy(redis)
  slow.delay(50)
  silent.silence()
  const run = async (url, timeout) => {
    const script = spawnServer(process.execPath, [
      join(import.meta.dirname, 'one-read.ts'),
      JSON.stringify(url),
      timeout,
    ])
    return [await script.exited, script.output()]
  }
  expect(await run(slow.url, '10000')).toEqual([0, 'answered\n'])
  expect(await run(silent.url, '300')).toEqual([0, 'StoreError\n'])
  expect(await run(`redis://127.0.0.1:${await freePort()}`, '300')).toEqual([0, 'StoreError\n'])
})

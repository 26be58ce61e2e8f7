import { expect, test } from 'vitest'
import { fresh, opened, range, stamped, walk } from '../../../test/store/support.ts'
import { VirtualClock } from '../../../test/support/virtual-clock.ts'
import { Keyspace } from './keyspace.ts'
import { MemoryServer } from './server.ts'

const openEmbedded = (options = {}) =>
  opened(new MemoryServer({ clock: new VirtualClock(), random: Math.random, ...options }).open)

test('stays under its byte cap, and spares what is being read', async () => {
  const store = openEmbedded({ maxBytes: 100_000 })
  const large = (key) => ({ ...fresh(key), value: stamped('a', 'x'.repeat(1000)) })
  await store.swap([large('hot')])
  for (let index = 0; index < 500; index++) {
    await store.read(['hot'], false)
    await store.swap([large(`cold ${index}`)])
  }
  const kept = await walk((cursor) => store.scan('', cursor))
  expect(kept.length).toBeLessThan(100)
  expect(kept).toEqual(expect.arrayContaining(['hot', 'cold 499']))
})

test('frees expired keys that nobody reads, and counts no byte twice', () => {
  let now = 0
  const keyspace = new Keyspace(() => now)
  keyspace.swap(range(15_000, (index) => fresh(`key ${index}`, 'a', 10)))
  keyspace.swap([{ ...fresh('key 1', 'longer', 10), expect: 'a' }])
  now = 10
  keyspace.sweep()
  expect(keyspace.state.slots.size).toBeGreaterThan(0)
  keyspace.sweep()
  expect(keyspace.state).toEqual({ slots: new Map(), bytes: 0 })
})

test('skips no key in a walk while others come and go, nor when a cursor is used twice', async () => {
  const store = openEmbedded()
  const staying = range(3000, (index) => `stay ${index}`)
  await store.swap(staying.flatMap((key) => [fresh(key), fresh(`go ${key}`)]))
  let steps = 0
  const found = await walk(async (cursor) => {
    if (++steps === 2) await store.scan('stay', cursor)
    const going = staying.slice(steps * 100, steps * 100 + 100).map((key) => `go ${key}`)
    await store.swap([fresh(`new ${steps}`), ...going.map((key) => ({ key, expect: 'a', value: null, ttl: 0 }))])
    return store.scan('stay', cursor)
  })
  expect(found).toEqual(staying.sort())
})

import { describe, expect, test } from 'vitest'
import { NotConfirmedError } from '../../src/index.ts'
import { createWorld, range, watch } from './world.ts'

const tags = () => ['tag 😀']
const WAYS = {
  invalidate: (rows) => rows.invalidate(1),
  invalidateMany: (rows) => rows.invalidateMany([...range(2100).map((n) => `other${n}`), 1]),
  'invalidate by name': (_, bare) => bare.invalidate('row', '1'),
  invalidateTag: (_, bare) => bare.invalidateTag(['other', 'tag 😀']),
  clear: (rows) => rows.clear(),
  clearAll: (_, bare) => bare.clearAll(),
  refresh: (rows) => rows.refresh(1),
  refreshAll: (rows) => rows.refreshAll(),
  refreshTag: (rows) => rows.cache.refreshTag('tag 😀'),
  write: (rows) => rows.write(1, () => {}),
}

describe.each(Object.entries(WAYS))('%s', (name, change) => {
  describe.each([{}, false])('with l1: %o', (l1) => {
    test('reaches every level of every instance, without any time passing', async () => {
      const { db, instance, rows } = createWorld()
      const [a, b] = [rows({ tags, l1 }), rows({ tags, l1 })]
      db.rows.set(1, 'old')
      for (const cache of [a, b, a, b]) await cache.get(1)
      db.rows.set(1, 'new')
      await change(a, instance())
      expect([a.peek(1), b.peek(1), await b.get(1), await a.get(1)]).toEqual([undefined, undefined, 'new', 'new'])
    })

    test('keeps a paused load from every later reader', async () => {
      const { clock, db, instance, rows } = createWorld()
      const [a, b] = [rows({ tags, l1 }), rows({ tags, l1 })]
      db.rows.set(1, 'old')
      const gate = db.hold()
      const slow = b.get(1)
      await gate.reached()
      db.release()
      db.rows.set(1, 'new')
      await change(a, instance())
      const later = [b.get(1), a.get(1)]
      await clock.settle()
      gate.open()
      expect(await clock.run(Promise.all([slow, ...later]))).toEqual(['old', 'new', 'new'])
      expect([await a.get(1), await b.get(1)]).toEqual(['new', 'new'])
    })

    test('keeps a paused background reload from every later reader', async () => {
      const { clock, db, instance, rows } = createWorld()
      const [a, b] = range(2).map(() => rows({ tags, l1, ttl: '1s', staleWhileRevalidate: '1m' }))
      db.rows.set(1, 'old')
      await b.get(1)
      await clock.advance(1000)
      const gate = db.hold()
      await b.get(1)
      await gate.reached()
      db.release()
      db.rows.set(1, 'new')
      await change(a, instance())
      gate.open()
      await clock.settle()
      expect(await clock.run(Promise.all([b.get(1), a.get(1)]))).toEqual(['new', 'new'])
    })
  })

  test('leaves nothing old for stale serving when the loader then fails', async () => {
    const { db, instance, rows } = createWorld()
    const [a, b] = range(2).map(() => rows({ tags, kind: 'computed', offlineGrace: '1m' }))
    db.rows.set(1, 'old')
    await b.get(1)
    db.rows.set(1, 'new')
    await change(a, instance())
    db.error = new Error('down')
    const reads = [b.get(1), b.getEntry(1).then(({ value }) => value), b.getMany([1]).then(([value]) => value)]
    const outcomes = (await Promise.allSettled(reads)).map(({ value, reason }) => value ?? reason.message)
    expect(outcomes).toEqual(Array(3).fill(name.startsWith('refresh') ? 'new' : 'down'))
  })

  test('holds for an instance whose subscription died silently', async () => {
    const { clock, db, instance, rows } = createWorld()
    const [a, b] = [rows({ tags }), rows({ tags })]
    db.rows.set(1, 'old')
    await b.get(1)
    b.link.deaf = true
    db.rows.set(1, 'new')
    await clock.run(change(a, instance()))
    expect(await b.get(1)).toBe('new')
  })
})

test('a key that is invalidated faster than it loads still answers everyone', async () => {
  const { clock, rows } = createWorld()
  let row = 0
  const load = () => new Promise((resolve) => clock.after(100, resolve.bind(null, row)))
  const [a, b] = [rows({ load }), rows({ load, l1: false })]
  const reads = []
  while (row < 50) {
    row++
    await a.invalidate(1)
    reads.push([row, watch(a.get(1))], [row, watch(b.get(1))])
    await clock.advance(30)
  }
  for (const [least, read] of reads.slice(0, 60)) expect(read.value).toBeGreaterThanOrEqual(least)
})

test('an instance that is cut off delays a writer by one lease, once, and never serves the old value', async () => {
  const { clock, db, rows } = createWorld()
  const [a, b] = [rows(), rows()]
  const slow = []
  a.cache.on('slowMember', (event) => slow.push(event))
  db.rows.set(1, 'old')
  await b.get(1)
  b.link.cut()
  db.rows.set(1, 'new')
  await clock.run(a.invalidate(1))
  expect([clock.now(), slow.length, b.peek(1), await b.get(1)]).toEqual([1000, 1, undefined, 'new'])
  await clock.run(a.invalidate(1), 0)
  b.link.mend()
  await clock.advance(250)
  expect(await b.get(1)).toBe('new')
})

test('an instance that missed more than the log holds empties its L1', async () => {
  const { clock, db, rows } = createWorld()
  const [a, b] = [rows(), rows()]
  db.rows.set(1, 'old')
  await b.get(1)
  b.link.cut()
  db.rows.set(1, 'new')
  await clock.run(a.invalidate(1))
  for (const key of range(4200)) await a.invalidate(`other${key}`)
  b.link.mend()
  await clock.advance(250)
  expect(await b.get(1)).toBe('new')
})

test('confirm: false waits for no other instance', async () => {
  const { clock, db, rows } = createWorld()
  const [a, b] = [rows(), rows()]
  db.rows.set(1, 'old')
  await Promise.all([a.get(1), b.cache.ready()])
  b.link.cut()
  await clock.run(a.invalidate(1, { confirm: false }), 0)
  expect(a.peek(1)).toBeUndefined()
})

test('a failed invalidation rejects, and is delivered before the key is trusted again', async () => {
  const { clock, db, rows } = createWorld()
  const [a, b] = [rows(), rows()]
  db.rows.set(1, 'old')
  for (const cache of [a, b]) await cache.get(1)
  a.link.refuses = 'append'
  db.rows.set(1, 'new')
  await expect(a.invalidate(1)).rejects.toThrow(NotConfirmedError)
  await clock.advance(2000)
  expect([await a.get(1), await b.get(1)]).toEqual(['new', 'old'])
  a.link.refuses = undefined
  await clock.advance(250)
  expect([await b.get(1), (await a.getEntry(1)).source]).toEqual(['new', 'l2'])
  expect(await a.cache.close()).toEqual({ keys: [], tags: [], caches: [] })
})

test('close reports what is undelivered, and an overflowing backlog has become a clear', async () => {
  const { rows } = createWorld()
  const [a, b] = [rows(), rows()]
  for (const { link } of [a, b]) link.cut()
  await Promise.allSettled([a.invalidate(1), a.cache.invalidateTag('t'), a.cache.clear('other')])
  expect(await a.cache.close()).toEqual({ keys: [{ cache: 'row', key: 1 }], tags: ['t'], caches: ['other'] })
  await Promise.allSettled([b.invalidateMany(range(6000)), b.invalidateMany(range(6000).map((n) => `k${n}`))])
  expect(await b.cache.close()).toEqual({ keys: [], tags: [], caches: ['row'] })
})

test('close waits for an invalidation that nobody awaited', async () => {
  const { db, rows } = createWorld()
  const [a, b] = [rows(), rows()]
  db.rows.set(1, 'old')
  await b.get(1)
  void a.invalidate(1)
  await a.cache.close()
  expect(b.peek(1)).toBeUndefined()
})

test('a change is an event, with its meta, and a listener that throws harms nothing', async () => {
  const { errors, rows } = createWorld()
  const a = rows()
  const events = []
  a.cache.on('change', (event) => events.push(event)).on('change', () => Promise.reject(new Error('listener')))
  await a.invalidate(1, { meta: { actor: 'ada' } })
  await a.cache.invalidateTag('t')
  expect(events).toMatchObject([
    { action: 'invalidate', cache: 'row', ids: ['1'], meta: { actor: 'ada' } },
    { action: 'invalidateTag', tags: ['t'] },
  ])
  expect(errors[0].message).toBe('listener')
})

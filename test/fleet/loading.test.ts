import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { Gate } from '../support/gate.ts'
import { elapsed, readOnAll, startFleet } from './fleet.ts'

const FIVE_MINUTES = 300_000

test('1,000 cold callers on four instances cause one load, also if it takes 4 s', async () => {
  const { db, instances } = await startFleet()
  for (const ms of [0, 50, 4000]) {
    db.afterRead = () => sleep(ms)
    const values = await Promise.all(instances.map((instance) => instance.stampede(`takes ${ms}`, 250)))
    expect(values.flat()).toEqual(Array(1000).fill('old'))
  }
  expect(db.loads).toEqual(['takes 0', 'takes 50', 'takes 4000'])
})

test('another instance takes over within 3 s when the loading one is killed', async () => {
  const { db, instances } = await startFleet()
  const [loader, ...others] = instances
  const gate = new Gate()
  db.afterRead = () => gate.arrivals === 0 && gate.pass()
  void loader.get('key')
  await gate.reached()
  const reads = readOnAll(others, 'key')

  expect(await elapsed(() => Promise.all([loader.process.kill(), reads]))).toBeLessThan(3000)
  expect(await reads).toEqual(['old', 'old', 'old'])
  expect(db.loads).toHaveLength(2)
})

test('a loader that throws on one instance fails its callers alone, and a waiting instance goes on', async () => {
  const { db, instances } = await startFleet([{}, {}])
  const [a, b] = instances
  const gate = new Gate()
  db.afterRead = () => gate.arrivals === 0 && gate.pass()
  const failed = a.get('key')
  await gate.reached()
  const waiting = b.getEntry('key')
  await b.inspect('key')

  db.rows.set('key', 'second try')
  gate.fail(new RangeError('the database said no'))
  await expect(failed).rejects.toMatchObject({ name: 'RangeError', message: 'the database said no' })
  expect(await waiting).toMatchObject({ value: 'second try', source: 'load' })
  expect(await a.get('key')).toBe('second try')
})

test('wall clocks that are five minutes off change neither the one load, nor ages, nor the order of versions', async () => {
  const define = { ttl: '2m', jitter: 0 }
  const { db, instances } = await startFleet(
    [FIVE_MINUTES, -FIVE_MINUTES, 0].map((ms) => ({ define, clockOffset: ms })),
  )
  db.afterRead = () => sleep(50)
  for (const [index, first] of instances.entries()) {
    await Promise.all([first, ...instances].map((instance) => instance.get(`key${index}`)))
    for (const instance of instances) {
      const { age, ttl, stale } = await instance.inspect(`key${index}`)
      expect({ stale, young: age >= 0 && age < 30_000, fresh: ttl > 90_000 && ttl <= 120_000 }).toEqual({
        stale: false,
        young: true,
        fresh: true,
      })
    }
  }
  expect(db.loads).toEqual(['key0', 'key1', 'key2'])

  const versions = []
  for (const instance of [...instances, ...instances]) versions.push((await instance.refresh('key0')).version)
  expect(versions).toEqual([...new Set(versions)].toSorted((x, y) => x - y))
})

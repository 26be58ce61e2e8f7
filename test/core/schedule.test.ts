import { expect, test } from 'vitest'
import { generateSecret } from '../../src/values/encryption.ts'
import { createWorld, range } from './world.ts'

test('a schedule runs once per tick for the fleet, goes on when an instance leaves, and records outcomes', async () => {
  const { clock, errors, instance } = createWorld()
  const ticks = []
  const task = ({ tick }) => {
    if (ticks.push(tick.getTime()) === 2) throw new Error('drill failed')
  }
  const fleet = range(3).map(() => instance())
  const schedules = fleet.map((cache) => cache.schedule('drill', '*/10 * * * * *', task))
  await clock.advance(20_000)
  await fleet[0].close()
  schedules[1].stop()
  await clock.advance(20_000)
  expect(ticks.map((tick) => tick - ticks[0])).toEqual([0, 10_000, 20_000, 30_000])
  const history = await schedules[1].history()
  expect(history.map((run) => run.error ?? run.outcome)).toEqual(['ok', 'ok', 'drill failed', 'ok'])
  expect(errors.map((error) => error.message)).toEqual(['drill failed'])
})

test("with encryption on, a task's message goes to the error event, and not into the store", async () => {
  const { clock, errors, instance, store } = createWorld()
  const cache = instance({ encryption: { idSecret: generateSecret(), keys: [generateSecret()] } })
  const schedule = cache.schedule('drill', '* * * * * *', () => Promise.reject(new RangeError('no card 4111')))
  while (errors.length === 0) await clock.advance(100)
  schedule.stop()
  expect(errors).toMatchObject([{ message: 'no card 4111' }])
  expect(await schedule.history()).toMatchObject([{ outcome: 'failed', error: expect.stringMatching(/^RangeError /) }])
  const stored = (await store.read((await store.scan('test:', '')).keys, false)).values.join()
  expect(stored).toContain('RangeError')
  expect(stored).not.toContain('no card')
})

test('a tick that falls in an outage runs when the store is back', async () => {
  const { clock, instance } = createWorld()
  const cache = instance()
  let runs = 0
  cache.schedule('report', '*/20 * * * * *', () => runs++)
  while (runs === 0) await clock.advance(500)
  cache.link.cut()
  await clock.advance(25_000)
  expect(runs).toBe(1)
  cache.link.mend()
  await clock.advance(1000)
  expect(runs).toBe(2)
})

test('a schedule that one instance makes twice is refused, and runs once per tick', async () => {
  const { clock, instance } = createWorld()
  const cache = instance()
  const ticks = []
  const make = () => cache.schedule('drill', '*/10 * * * * *', ({ tick }) => ticks.push(tick.getTime()))
  make()
  expect(make).toThrow('made twice')
  await clock.advance(20_000)
  expect(ticks).toHaveLength(2)
})

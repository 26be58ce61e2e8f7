import { ClosedError, LoadTimeoutError } from 'cachefence'
import { createTestFleet } from 'cachefence/testing'
import { expect, test } from 'vitest'

function usersOf(cache, load, options = {}) {
  return cache.define({ name: 'user', ttl: '30d', jitter: 0, load, ...options })
}

test('instances share a store, keep their own L1, and show a forgotten invalidation', async () => {
  await using fleet = createTestFleet()
  let name = 'Ada'
  const [a, b] = [1, 2].map(() => usersOf(fleet.createCache(), () => name))
  expect((await a.getEntry(1)).source).toBe('load')
  expect((await b.getEntry(1)).source).toBe('l2')
  expect((await b.getEntry(1)).source).toBe('l1')
  name = 'Grace'
  expect(await b.get(1)).toBe('Ada')
  await a.invalidate(1)
  expect(await b.get(1)).toBe('Grace')
})

test('a month passes, to the millisecond, and L1 outlasts the skipped heartbeats', async () => {
  await using fleet = createTestFleet()
  const users = usersOf(fleet.createCache(), () => 'Ada')
  await users.get(1)
  await fleet.advance(Temporal.Duration.from({ days: 29, milliseconds: 86_399_999 }))
  expect((await users.getEntry(1)).source).toBe('l1')
  await fleet.advance('1ms')
  expect((await users.getEntry(1)).source).toBe('load')
})

test('no run of a schedule, and no delayed invalidation, is skipped', async () => {
  await using fleet = createTestFleet()
  let runs = 0
  const caches = [fleet.createCache(), fleet.createCache()]
  for (const cache of caches) cache.schedule('report', '0 * * * *', () => void runs++)
  const users = usersOf(caches[0], () => runs)
  await fleet.advance('1d')
  expect(runs).toBeOneOf([23, 24])
  await users.invalidate(1, { again: '10m' })
  await users.get(1)
  await fleet.advance('11m')
  expect((await users.getEntry(1)).source).toBe('load')
})

test('a schedule whose ticks are as close as heartbeats is not skipped either', async () => {
  await using fleet = createTestFleet()
  let runs = 0
  fleet.createCache().schedule('poll', '*/2 * * * * *', () => void runs++)
  await fleet.advance('10m')
  expect(runs).toBeOneOf([299, 300])
})

test('instances that wait for one load need no time to pass', async () => {
  await using fleet = createTestFleet()
  let loads = 0
  const all = [1, 2, 3].map(() => usersOf(fleet.createCache(), async () => ++loads))
  expect(await Promise.all(all.map((users) => users.get(1)))).toEqual([1, 1, 1])
})

test('run lets a timeout fire, redis is ignored, fleets keep apart, and close closes every instance', async () => {
  await using other = createTestFleet()
  await usersOf(other.createCache(), () => 'Ada').get(1)
  const fleet = createTestFleet()
  const users = usersOf(fleet.createCache({ redis: undefined }), () => new Promise(() => {}))
  await expect(fleet.run(users.get(1))).rejects.toThrow(LoadTimeoutError)
  await expect(fleet.advance(1000)).rejects.toThrow('needs a unit')
  await fleet.close()
  await expect(users.get(1)).rejects.toThrow(ClosedError)
})

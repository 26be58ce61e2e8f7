import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { InputError } from '../base/errors.ts'
import { Bloom } from './bloom.ts'

const PROBES = 100_000

test('it never denies an id that was added', async () => {
  const keepsAll = (ids) => {
    const bloom = new Bloom(1, 0.01)
    for (const id of ids) bloom.add(id)
    return ids.every((id) => bloom.has(id))
  }
  await fc.assert(fc.property(fc.array(fc.string({ unit: 'binary' })), keepsAll), { seed: 1 })
})

test.each([
  { capacity: 50_000, count: 50_000, errorRate: 0.01, idOf: String },
  { capacity: 50_000, count: 50_000, errorRate: 0.001, idOf: (n) => `(org=${n % 100},page=${Math.floor(n / 100)})` },
  { capacity: 1000, count: 50_000, errorRate: 0.01, idOf: (n) => `user-${n}` },
])('$count ids in room for $capacity keep an error rate of $errorRate', ({ capacity, count, errorRate, idOf }) => {
  const bloom = new Bloom(capacity, errorRate)
  const ids = Array.from({ length: count + PROBES }, (_, n) => idOf(n))
  for (const id of ids.slice(0, count)) bloom.add(id)
  expect(ids.slice(0, count).every((id) => bloom.has(id))).toBe(true)
  expect(ids.slice(count).filter((id) => bloom.has(id)).length / PROBES).toBeLessThan(errorRate * 1.1)
})

test('repeats do not make it grow', () => {
  const bloom = new Bloom(10, 0.01)
  for (let n = 0; n < 5000; n++) bloom.add(String(n % 5))
  expect(bloom.size).toBe(5)
})

test.each([
  [0, 0.01],
  [10, 0],
  [10, 1],
])('a capacity of %d with an error rate of %d is refused', (capacity, errorRate) => {
  expect(() => new Bloom(capacity, errorRate)).toThrow(InputError)
})

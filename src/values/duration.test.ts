import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { InputError } from '../base/errors.ts'
import { parseDuration } from './duration.ts'

test.each([
  ['250ms', 250],
  ['1.5s', 1500],
  [' 30 m\n', 1_800_000],
  ['12h', 43_200_000],
  ['30d', 2_592_000_000],
  ['0.1ms', 1],
  [Temporal.Duration.from({ weeks: 1 }), 604_800_000],
  [Temporal.Duration.from('P1DT1M0.5S'), 86_460_500],
])('%s is %d ms', (duration, ms) => {
  expect(parseDuration(duration, 'ttl')).toBe(ms)
})

test.each([
  [1000, 'needs a unit'],
  [0, 'needs a unit'],
  ['5', 'needs a unit'],
  ['-1s', 'longer than zero'],
  ['0s', 'longer than zero'],
  [Temporal.Duration.from({ seconds: -1 }), 'longer than zero'],
  ['soon', "not 'soon'"],
  ['1M', "not '1M'"],
  [null, 'not null'],
  [undefined, 'is missing'],
  [Infinity, 'finite'],
  ['36501d', '100 years'],
  [Temporal.Duration.from({ months: 1 }), 'months'],
])('%s is refused, with the cause and an example', (duration, cause) => {
  expect(() => parseDuration(duration, 'ttl')).toThrow(InputError)
  expect(() => parseDuration(duration, 'ttl')).toThrow(new RegExp(`^ttl .*${cause}.*'30m'`))
})

test('text and Temporal agree', async () => {
  const unit = fc.constantFrom(
    ['ms', 'milliseconds'],
    ['s', 'seconds'],
    ['m', 'minutes'],
    ['h', 'hours'],
    ['d', 'days'],
  )
  const agree = (count, [short, long]) =>
    parseDuration(`${count}${short}`, 'ttl') === parseDuration(Temporal.Duration.from({ [long]: count }), 'ttl')
  await fc.assert(fc.property(fc.integer({ min: 1, max: 36_500 }), unit, agree), { seed: 1 })
})

import { expect, test } from 'vitest'
import { checkFunction, checkInteger, checkName, checkOptions, checkShare, checkTags, show } from './options.ts'

const KNOWN = ['name', 'ttl', 'load', 'loadMany', 'staleIfError']

test.each([
  ['TTL', 'ttl'],
  ['ttlSeconds', 'ttl'],
  ['loader', 'load'],
  ['loadmany', 'loadMany'],
  ['staleOnError', 'staleIfError'],
])('the unknown option %s suggests %s', (typed, meant) => {
  expect(() => checkOptions({ [typed]: 1 }, KNOWN, 'define')).toThrow(`'${typed}' in define. Did you mean '${meant}'?`)
})

test('an option that resembles none gets the list', () => {
  expect(() => checkOptions({ compress: true }, KNOWN, 'define')).toThrow('in define. The options are: name, ttl')
})

test('options are an object, or left out', () => {
  for (const good of [undefined, {}, { ttl: undefined }]) expect(() => checkOptions(good, KNOWN, 'x')).not.toThrow()
  for (const bad of [null, [], '1m', 5]) expect(() => checkOptions(bad, KNOWN, 'x')).toThrow('must be an object')
})

test('a message shows no password, and stays one short line', () => {
  expect(show('redis://:hunter2@db')).not.toContain('hunter2')
  expect(show({ password: 'hunter2' })).toBe('an object')
  expect(show(`a\n${'b'.repeat(1000)}`)).toMatch(/^'a\\nb{38}…'$/)
})

test('numbers and functions are checked', () => {
  expect([checkInteger(1, 'n', 1), checkShare(0, 'n'), checkShare(0.99, 'n')]).toEqual([1, 0, 0.99])
  for (const bad of [0, 1.5, '2', NaN, 2 ** 53]) expect(() => checkInteger(bad, 'n', 1)).toThrow('whole number')
  for (const bad of [1, -0.1, '0.5', NaN]) expect(() => checkShare(bad, 'n')).toThrow('from 0 to below 1')
  expect(() => checkFunction(null, 'load', '(id) => find(id)')).toThrow('such as (id) => find(id), not null')
})

test('a name holds nothing that has a meaning in a Redis key', () => {
  expect(checkName('user:profile.v-2', 'name')).toBe('user:profile.v-2')
  for (const bad of ['', 'a:', ':a', 'a::b', 'a b', '{a}', '~a', 'a*', 'a\n', 'x'.repeat(129), 7]) {
    expect(() => checkName(bad, 'name')).toThrow("such as 'shop'")
  }
})

test('tags are short texts of any script', () => {
  expect(checkTags(['org:7', '😀 café'])).toEqual(['org:7', '😀 café'])
  expect(() => checkTags('org:7')).toThrow('must be an array')
  expect(() => checkTags(Array.from({ length: 1001 }, () => 'a'))).toThrow('limit of 1000')
  for (const bad of ['', 7, undefined, 'a\nb', '\uD800', 'x'.repeat(1025)]) {
    expect(() => checkTags(['good', bad])).toThrow('index 1')
  }
})

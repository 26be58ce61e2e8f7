import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { CorruptEntryError } from '../base/errors.ts'
import { generateSecret, Keyring } from './encryption.ts'

const [idSecret, oldKey, newKey] = [1, 2, 3].map((byte) => Buffer.alloc(32, byte).toString('base64'))
const ringOf = (...keys) => new Keyring({ idSecret, keys })
const ring = ringOf(oldKey)

test('any text opens under its own context, and under no other', async () => {
  const text = fc.string({ unit: 'binary' })
  const opens = (plain, context) => {
    const sealed = ring.seal(plain, context)
    expect(ring.open(sealed, context)).toBe(plain)
    expect(() => ring.open(sealed, `${context}x`)).toThrow(CorruptEntryError)
  }
  await fc.assert(fc.property(text, text, opens), { seed: 1 })
})

test('hashes and sealed texts of this format stay readable', () => {
  expect(ring.hashId('user:profile', '42')).toBe('tnB7ODLvjHtePn7u1B5boeydI4WIsq3Oowa9qY57Bvg')
  expect(ring.open('1.T476BjCQ.QqakCtyCTyFwQKYkcwg6K6kD7t7BixSlFFjuYse3Yw', 'shop:user')).toBe('Ada')
})

test('no nonce comes twice', () => {
  expect(new Set(Array.from({ length: 2000 }, () => ring.seal('', '').slice(11, 27))).size).toBe(2000)
})

test('a change of any character, or a cut at any place, is noticed', () => {
  const sealed = ring.seal('{"card":"4111111111"}', 'key')
  for (let at = 0; at < sealed.length; at++) {
    const changed = sealed.slice(0, at) + (sealed[at] === 'A' ? 'w' : 'A') + sealed.slice(at + 1)
    expect(() => ring.open(changed, 'key')).toThrow(CorruptEntryError)
    expect(() => ring.open(sealed.slice(0, at), 'key')).toThrow(CorruptEntryError)
  }
})

test('the first key seals, any opens, and ids do not depend on them', () => {
  expect(ringOf(newKey, oldKey).open(ring.seal('a', ''), '')).toBe('a')
  const sealed = ringOf(newKey, oldKey).seal('b', '')
  expect(ringOf(oldKey, newKey).open(sealed, '')).toBe('b')
  expect(() => ring.open(sealed, '')).toThrow('unknown key')
  expect(ringOf(newKey).hashId('user', '1')).toBe(ring.hashId('user', '1'))
  expect(ringOf(newKey).fingerprint).toBe(ring.fingerprint)
})

test('an id hashes differently in each scope, and under each secret', () => {
  const other = new Keyring({ idSecret: generateSecret(), keys: [oldKey] })
  expect(new Set([ring.hashId('a:b', 'c'), ring.hashId('a', 'b:c'), other.hashId('a', 'b:c')]).size).toBe(3)
  expect(other.fingerprint).not.toBe(ring.fingerprint)
})

test('a secret may end in a line break, or be base64url', () => {
  const secret = Buffer.alloc(32, 0xfb)
  const sealed = ringOf(`${secret.toString('base64')}\r\n`).seal('a', '')
  expect(ringOf(secret.toString('base64url')).open(sealed, '')).toBe('a')
})

test.each([
  [{ keys: [oldKey] }, 'idSecret must be a string, not undefined'],
  [{ idSecret: 'hunter2', keys: [oldKey] }, 'idSecret must be 32 bytes'],
  [{ idSecret, keys: [] }, 'at least one key'],
  [{ idSecret, keys: 'hunter2' }, 'must be an array'],
  [{ idSecret, keys: [oldKey, 'ab'.repeat(32)] }, 'keys[1] must be 32 bytes'],
])('bad secrets %# are refused, and not repeated', (options, cause) => {
  expect(() => new Keyring(options)).toThrow(cause)
  expect(() => new Keyring(options)).toThrow(/^(?!.*(hunter2|abab)).*cachefence keygen/)
})

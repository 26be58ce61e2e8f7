import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { copyKey, hashKey, isSameKey } from './key-shape.ts'
import { keyId } from './keys.ts'

const { key } = fc.letrec((tie) => ({
  key: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(0, 1, 1.5, '', 'a', '1', 1n),
    fc.array(tie('key'), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom('a', 'b', '0', 'toString'), tie('key'), { maxKeys: 2, noNullPrototype: true }),
  ),
}))

test('a key is the same as its copy, and hashes alike', async () => {
  const holds = fc.property(key, (one) => {
    expect([isSameKey(copyKey(one), one), hashKey(copyKey(one))]).toEqual([true, hashKey(one)])
  })
  await fc.assert(holds, { seed: 1, numRuns: 500 })
})

test('keys that are the same have one id', async () => {
  let same = 0
  const holds = fc.property(key, key, (one, other) => {
    if (!isSameKey(copyKey(one), other)) return
    same++
    expect(keyId(other)).toBe(keyId(one))
  })
  await fc.assert(holds, { seed: 2, numRuns: 5000 })
  expect(same).toBeGreaterThan(50)
})

test('what is no key is not the same as one', () => {
  const cyclic = { a: 1 }
  cyclic.a = cyclic
  for (const other of [
    null,
    cyclic,
    JSON.parse('{"__proto__":{}}'),
    { a: 1, b: undefined },
    Object.assign(new Date(), { a: 1 }),
    Object.create({ a: 1 }),
  ]) {
    expect([typeof hashKey(other), isSameKey({ a: 1 }, other)]).toEqual(['number', false])
  }
})

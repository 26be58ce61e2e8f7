import { expect, test } from 'vitest'
import { virtualFleet } from '../../test/sessions/support.ts'
import { defineCodes, TooManyCodesError } from './index.ts'

const PHONE = '+15555550100'

function pair(options = {}) {
  const fleet = virtualFleet()
  const [a, b] = [0, 1].map(() => defineCodes(fleet.instance(), { name: 'auth:sms', ttl: '10s', ...options }))
  return { ...fleet, a, b }
}

test('a code works once in the fleet, and for its subject alone', async () => {
  await using fleet = pair()
  const { code } = await fleet.a.issue(PHONE, { userId: 7n })
  expect(code).toMatch(/^\d{6}$/)
  expect(await fleet.a.redeem('+15555550101', code)).toBeUndefined()
  const tries = Array.from({ length: 50 }, (_, n) => (n % 2 ? fleet.a : fleet.b).redeem(PHONE, code))
  expect((await Promise.all(tries)).filter(Boolean)).toEqual([{ data: { userId: 7n } }])
})

test.each([
  [4, true],
  [5, false],
])('after %d wrong guesses at once, the right one works: %s', async (guesses, works) => {
  await using fleet = pair()
  const { code } = await fleet.a.issue(PHONE)
  const wrong = ['', undefined, [code], `${code}0`, 'x'.repeat(1e6)].slice(0, guesses)
  const answers = await Promise.all(wrong.map((guess, n) => (n % 2 ? fleet.a : fleet.b).redeem(PHONE, guess)))
  expect(answers.filter(Boolean)).toEqual([])
  expect((await fleet.b.redeem(PHONE, code)) !== undefined).toBe(works)
})

test.each([
  (code) => ` ${code.slice(0, 3)} ${code.slice(3)}\n`,
  (code) => `${code.slice(0, 3)}-${code.slice(3)}`,
  (code) => `\u202a${code.slice(0, 3)}\u2013${code.slice(3)}\u202c`,
  (code) => Number(code),
  (code) => code.replaceAll(/\d/g, (digit) => String.fromCodePoint(0xff10 + Number(digit))),
])('a code may be typed as people do: %#', async (typed) => {
  await using fleet = pair()
  const { code } = await fleet.a.issue(PHONE)
  expect(await fleet.b.redeem(PHONE, typed(code))).toEqual({ data: undefined })
})

test('a code ends with its ttl, with the next one, and by revoke', async () => {
  await using fleet = pair({ digits: 'token' })
  for (const end of [() => fleet.clock.advance(10_000), () => fleet.b.issue(PHONE), () => fleet.b.revoke(PHONE)]) {
    const { code } = await fleet.a.issue(PHONE)
    expect(code).toMatch(/^[\w-]{43}$/)
    await end()
    expect(await fleet.a.redeem(PHONE, code)).toBeUndefined()
  }
})

test('asking for new codes gives no endless guesses', async () => {
  await using fleet = pair({ issues: 2 })
  await fleet.a.issue(PHONE)
  await fleet.clock.advance(4000)
  await fleet.b.issue(PHONE)
  const refusal = await fleet.a.issue(PHONE).catch((error) => error)
  expect(refusal).toBeInstanceOf(TooManyCodesError)
  expect(refusal.retryAfter).toBe(6000)
  await fleet.clock.advance(6000)
  const { code } = await fleet.a.issue(PHONE)
  await expect(fleet.a.issue(PHONE)).rejects.toThrow(TooManyCodesError)
  expect(await fleet.b.redeem(PHONE, code)).toBeDefined()
})

test.each([{ digits: 3 }, { digits: '6' }, { attempts: 0 }, { ttl: 300 }, { tries: 3 }])(
  '%o is refused',
  async (bad) => {
    await using fleet = virtualFleet()
    expect(() => defineCodes(fleet.instance(), { name: 'auth:sms', ...bad })).toThrow(Object.keys(bad)[0])
  },
)

test('a code that came as a number gets its leading zeros back', async () => {
  await using fleet = pair({ digits: 4, issues: 1000 })
  let code = ''
  while (!code.startsWith('0')) ({ code } = await fleet.a.issue(PHONE))
  expect(await fleet.b.redeem(PHONE, Number(code))).toEqual({ data: undefined })
})

import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { CorruptEntryError } from '../base/errors.ts'
import { stampOf } from '../store/port.ts'
import { formatEntry, parseEntry } from './entry.ts'

const word = fc.stringMatching(/^[\w-]{1,12}$/)
const count = fc.maxSafeNat()
const record = (fields) => fc.record(fields, { noNullPrototype: true })
const section = record({
  kind: fc.constantFrom('c', 'x', 'p'),
  ...Object.fromEntries(['schema', 'version', 'asOf', 'storedAt', 'ttl', 'keep'].map((name) => [name, count])),
  rowVersion: word,
  tags: fc.array(fc.tuple(fc.string({ unit: 'binary' }), count), { maxLength: 3 }),
  body: fc.tuple(fc.json(), fc.json()).map((parts) => parts.join('\t')),
})
const entry = record({
  ...Object.fromEntries(['lineage', 'epoch', 'generation', 'holder'].map((name) => [name, word])),
  ...Object.fromEntries(
    ['fence', 'ticket', 'switched', 'expired', 'keepUntil', 'leaseUntil', 'leaseAsOf'].map((n) => [n, count]),
  ),
  sections: fc.array(section, { maxLength: 3 }),
})

test('any entry reads back as it was written, under its stamp', async () => {
  const roundTrips = fc.property(word, entry, (stamp, written) => {
    const text = formatEntry(stamp, written)
    expect([stampOf(text), parseEntry(text)]).toEqual([stamp, written])
  })
  await fc.assert(roundTrips, { seed: 1, numRuns: 300 })
})

test('an entry that is cut off within its header is refused', async () => {
  const refused = fc.property(entry, fc.nat(), (written, at) => {
    const header = formatEntry('stamp', { ...written, sections: [] })
    expect(() => parseEntry(header.slice(0, at % header.lastIndexOf(' ')))).toThrow(CorruptEntryError)
  })
  await fc.assert(refused, { seed: 2, numRuns: 300 })
})

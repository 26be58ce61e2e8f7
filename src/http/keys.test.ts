import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { ALL_CACHES, holdMark, outdatingClear, tagMark } from '../coherence/marks.ts'
import { EdgeKeys, MOST_KEYS } from './keys.ts'

const keys = new EdgeKeys('shop')
const names = (count, start = '') => new Set(Array.from({ length: count }, (_, at) => `${start}${at}`))
const purgesOf = (change) => keys.ofRecord({ keys: [], marks: [], clears: [], ...change }, () => true)
const reaches = (change, carried, column = 0) => purgesOf(change).some((purge) => carried.includes(purge[column]))

test('however much a response read, its keys fit, and every change to what it read reaches it', async () => {
  const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 3 }), fc.integer({ min: 1, max: 200 })), {
    maxLength: 80,
    size: 'max',
  })
  const property = fc.property(sizes, fc.nat(200), fc.nat(), (counts, tagCount, pick) => {
    const entries = new Map(counts.map((count, at) => [`cache${at}`, names(count)]))
    const carried = keys.ofResponse(entries, names(tagCount, '🏷 '))
    expect(carried.length).toBeLessThanOrEqual(MOST_KEYS)

    const changes = [{ clears: [[ALL_CACHES, null]] }]
    for (const [cache, ids] of entries) {
      changes.push({ keys: [[cache, `${pick % ids.size}`]] }, { clears: [[cache, null]] })
      changes.push({ clears: [[outdatingClear(cache), 5]] })
    }
    if (tagCount > 0) changes.push(...[undefined, 5].map((at) => ({ marks: [tagMark(`🏷 ${pick % tagCount}`, at)] })))
    // The wider keys, to which a backlog collapses, have to reach it too.
    expect(changes.filter((change) => !reaches(change, carried) || !reaches(change, carried, 1))).toEqual([])
  })
  await fc.assert(property, { seed: 8, numRuns: 60 })
})

test('only the largest groups give way to coarser keys', () => {
  const carried = keys.ofResponse(new Map(Object.entries({ many: names(500), few: names(2) })), names(2))
  expect(reaches({ keys: [['many', 'unread']] }, carried)).toBe(true)
  expect(reaches({ keys: [['few', 'unread']], marks: [tagMark('other')], clears: [['other', null]] }, carried)).toBe(
    false,
  )
})

test('a mark about one entry purges nothing, and prefixes share no key', () => {
  expect(purgesOf({ marks: [holdMark('shop:product:1', 5)] })).toEqual([])
  expect(new EdgeKeys('blog').tag('a')).not.toBe(keys.tag('a'))
})

test('keys never change, since edges hold responses from earlier releases', () => {
  const { cleared, anyEntry } = keys.cache('product')
  expect(
    [keys.all, keys.anyChange, keys.anyTag, cleared, anyEntry, keys.entry('product', '1'), keys.tag('a')].join(' '),
  ).toMatchInlineSnapshot(`"9813ad824b a8826f764b 13898af088 9cba7c10fd 72985faa42 74a98e2f5b 47ee7920b8"`)
})

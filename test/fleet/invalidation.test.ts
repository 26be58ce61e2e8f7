import { describe, expect, test } from 'vitest'
import { Gate } from '../support/gate.ts'
import { elapsed, holdInL1, ONE_LEASE, readOnAll, startFleet } from './fleet.ts'

const LANES = 20
const NO_L1 = { define: { l1: false } }
const MINUTE = 60_000

/** Write, change on one instance, read on the others. The lanes run side by side, each on a key of its own. */
async function playRounds({ db, instances }, rounds, change = 'invalidate', lanes = LANES) {
  const tally = { rounds: 0, oldReads: 0, heldInL1: 0 }
  const playLane = async (key) => {
    for (let round = 0; round < rounds / lanes; round++) {
      const writer = instances[round % instances.length]
      const readers = instances.filter((instance) => instance !== writer)
      const before = await Promise.all(readers.map((reader) => reader.getEntry(key)))
      db.rows.set(key, round)
      await writer[change](key)
      const after = await readOnAll(readers, key)
      tally.rounds++
      tally.heldInL1 += before.filter(({ source }) => source === 'l1').length
      tally.oldReads += after.filter((value) => value !== round).length
    }
  }
  await Promise.all(Array.from({ length: lanes }, (_, lane) => playLane(`lane${lane}`)))
  return tally
}

describe('no old read in 2,000 rounds of write, invalidate, read elsewhere', () => {
  test('on direct links', async () => {
    const tally = await playRounds(await startFleet(), 2000)
    expect(tally).toMatchObject({ rounds: 2000, oldReads: 0 })
    expect(tally.heldInL1).toBeGreaterThan(1000)
  })

  test('over delayed links', async () => {
    const fleet = await startFleet([{}, { proxied: true }, { proxied: true }, { proxied: true }])
    fleet.instances[1].link.delay(8, 'replies')
    fleet.instances[2].link.delay(4, 'requests')
    fleet.instances[3].link.delay(2)
    const tally = await playRounds(fleet, 2000, 'invalidate', 50)
    expect(tally).toMatchObject({ rounds: 2000, oldReads: 0 })
    expect(tally.heldInL1).toBeGreaterThan(1000)
  })

  test('with l1: false', async () => {
    const tally = await playRounds(await startFleet([NO_L1, NO_L1, NO_L1, NO_L1]), 2000)
    expect(tally).toEqual({ rounds: 2000, oldReads: 0, heldInL1: 0 })
  })
})

test('tags, clear and refresh hold too, on a fleet with a slow link, no L1, and wall clocks five minutes off', async () => {
  const fleet = await startFleet([{ proxied: true }, NO_L1, { clockOffset: 5 * MINUTE }, { clockOffset: -5 * MINUTE }])
  fleet.instances[0].link.delay(3, 'replies')
  expect((await fleet.instances[2].wallClock()) - Date.now()).toBeGreaterThan(4 * MINUTE)
  for (const change of ['invalidate', 'invalidateTag', 'refresh', 'clear']) {
    // A `clear` would empty the other lanes, and leave them nothing to void.
    const [rounds, lanes] = change === 'clear' ? [20, 1] : [200, LANES]
    const tally = await playRounds(fleet, rounds, change, lanes)
    expect(tally, change).toMatchObject({ rounds, oldReads: 0 })
    expect(tally.heldInL1, change).toBeGreaterThan(0)
  }
})

test('the old value wins none of 100 races between a slow load and an invalidation', async () => {
  const { db, instances } = await startFleet()
  const race = async (round, change) => {
    const key = `race${round}`
    const [loader, writer] = [instances[round % 4], instances[(round + 1) % 4]]
    const gate = new Gate()
    db.afterRead = () => gate.arrivals === 0 && gate.pass()
    const slowRead = loader.get(key)
    await gate.reached()
    db.rows.set(key, 'new')
    await writer[change](key)
    // In every other round, reads begin while the old load is still under way.
    const meanwhile = round % 2 ? readOnAll(instances, key) : []
    await loader.peek(key)
    gate.open()
    await slowRead
    return [...(await meanwhile), ...(await readOnAll(instances, key))].some((value) => value !== 'new')
  }

  const changes = [...Array(100).fill('invalidate'), ...Array(10).fill('invalidateTag'), ...Array(10).fill('clear')]
  const lost = []
  for (const [round, change] of changes.entries()) if (await race(round, change)) lost.push({ round, change })
  expect(lost).toEqual([])
})

const resume = ({ process }) => process.resume()
const heal = ({ link }) => link.heal()
const silenceSubscription = ({ link }) => {
  const subscriptions = link.links().filter(({ opening }) => /subscribe/i.test(opening))
  expect(subscriptions).not.toEqual([])
  for (const subscription of subscriptions) subscription.silence('replies')
}

test.each([
  ['is stopped with SIGSTOP', ({ process }) => process.pause(), resume],
  ['is cut off', ({ link }) => link.cut(), heal],
  ['has a link that goes silent', ({ link }) => link.silence(), heal],
  ['has a subscription that dies silently', silenceSubscription, heal],
])(
  'an instance that %s delays a writer by one lease at most, and never serves the old value',
  async (_, fail, mend) => {
    const { db, instances } = await startFleet([{}, {}, {}, { proxied: true, cache: { timeout: '500ms' } }])
    const [writer, , , absent] = instances
    await holdInL1(instances, 'key')

    fail(absent)
    db.rows.set('key', 'new')
    const wait = await elapsed(() => writer.invalidate('key'))
    // A stopped process finds this request waiting when it wakes, before its own timers have told it anything.
    const reads = absent.readEveryWay('key')
    expect(wait).toBeLessThan(ONE_LEASE.most)
    if (fail !== silenceSubscription) {
      expect(wait).toBeGreaterThan(ONE_LEASE.least)
      expect(await writer.slowMembers()).toHaveLength(1)
      await writer.invalidate('another')
      expect(await writer.slowMembers()).toHaveLength(1)
    }
    if (mend === resume) resume(absent)
    const [peeked, ...read] = await reads
    expect([undefined, 'new']).toContain(peeked)
    expect(read).toEqual(['new', 'new', 'new'])

    mend(absent)
    await holdInL1(instances, 'key')
    expect(await readOnAll(instances, 'key')).toEqual(['new', 'new', 'new', 'new'])
  },
)

test('an instance that closed delays no writer', async () => {
  const { instances } = await startFleet([{}, {}])
  await holdInL1(instances, 'key')
  await instances[1].close()
  await instances[0].invalidate('key')
  expect(await instances[0].slowMembers()).toEqual([])
})

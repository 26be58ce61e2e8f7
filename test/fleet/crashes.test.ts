import { expect, test } from 'vitest'
import { Gate } from '../support/gate.ts'
import { waitFor } from '../support/process.ts'
import { elapsed, holdInL1, readOnAll, startFleet } from './fleet.ts'

const allRead = (instances, value) =>
  waitFor(async () => (await readOnAll(instances, 'key')).every((each) => each === value))

/** Starts a `write` on the first instance, and holds it once `then` has run inside its function. */
async function interruptedWrite(then) {
  const { db, instances } = await startFleet([{}, {}, {}])
  const [writer, ...survivors] = instances
  await holdInL1(instances, 'key')
  const gate = new Gate()
  db.commit = () => gate.pass(then(db))
  void writer.write('key')
  await gate.reached()
  return { db, writer, survivors }
}

test('a write whose caller is killed after the commit is invalidated by another instance within 3 s', async () => {
  const { writer, survivors } = await interruptedWrite((db) => db.rows.set('key', 'new'))
  expect(await elapsed(() => Promise.all([writer.process.kill(), allRead(survivors, 'new')]))).toBeLessThan(3000)
})

test('a commit that lands after its killed caller was cleaned up after is not hidden by a refill', async () => {
  const { db, writer, survivors } = await interruptedWrite(() => {})
  await writer.process.kill()
  for (const survivor of survivors) await waitFor(async () => (await survivor.getEntry('key')).source === 'load')
  expect(await readOnAll(survivors, 'key')).toEqual(['old', 'old'])

  db.rows.set('key', 'new')
  expect(await readOnAll(survivors, 'key')).toEqual(['new', 'new'])
})

test.each([
  ['keeps an L1', {}],
  ['has l1: false', { define: { l1: false } }],
])('`again` is carried out after its caller is killed, by a survivor that %s', async (_, options) => {
  const { db, instances } = await startFleet([{}, options])
  const [writer, survivor] = instances
  await writer.invalidate('key', { again: '2s' })
  await writer.process.kill()
  // As from a replica that lags.
  expect(await survivor.get('key')).toBe('old')
  expect(await survivor.inspect('key')).toBeDefined()

  db.rows.set('key', 'new')
  await allRead([survivor], 'new')
  expect(db.loads).toHaveLength(2)
})

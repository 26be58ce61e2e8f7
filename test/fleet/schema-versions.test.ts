import { expect, test } from 'vitest'
import { holdInL1, readOnAll, startFleet } from './fleet.ts'

const rollingDeploy = () => startFleet([1, 1, 2, 2].map((schemaVersion) => ({ define: { schemaVersion } })))

test("two schema versions run side by side, and never read each other's values", async () => {
  const { db, instances } = await rollingDeploy()
  db.rows.set('key', 'shape 1')
  await instances[0].get('key')
  db.rows.set('key', 'shape 2')
  await instances[2].get('key')

  expect(await readOnAll(instances, 'key')).toEqual(['shape 1', 'shape 1', 'shape 2', 'shape 2'])
  expect(db.loads).toHaveLength(2)
})

test('every change made by one schema version reaches the other', async () => {
  const { db, instances } = await rollingDeploy()
  db.commit = async () => {}
  for (const change of ['invalidate', 'invalidateTag', 'clear', 'write', 'refresh', 'refreshAll']) {
    for (const writer of [0, 2]) {
      await holdInL1(instances, 'key')
      const value = `after ${change} on instance ${writer}`
      db.rows.set('key', value)
      await instances[writer][change]('key')
      expect(await readOnAll(instances, 'key')).toEqual([value, value, value, value])
    }
  }
})

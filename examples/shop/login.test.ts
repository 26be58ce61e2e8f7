import { join } from 'node:path'
import { expect, test } from 'vitest'
import { tempDir } from '../../test/support/process.ts'
import { startRedis } from '../../test/support/redis.ts'
import { startShop } from '../../test/support/shop.ts'

test('the tour logs in twice, and out everywhere', async () => {
  await using shop = await startShop()
  await shop.follow('Log in on a laptop')
  await shop.follow('Log in on a phone')
  expect((await shop.follow('See both devices')).body.devices).toEqual([
    { device: 'phone', current: true },
    { device: 'laptop', current: false },
  ])
  expect((await shop.follow('Log out everywhere')).status).toBe(200)
  expect((await shop.follow('The phone is logged out')).status).toBe(401)
  expect((await shop.run(`curl ${shop.origin}/login --json '{"name":"demo","password":"guess"}'`)).status).toBe(401)
})

test('a logout on one shop holds on another', async () => {
  await using redis = await startRedis()
  const env = { REDIS_URL: redis.url, SQLITE_FILE: join(tempDir(), 'shop.db') }
  await using one = await startShop(env)
  await using other = await startShop(env)
  await one.follow('Log in on a phone')
  const accountOnOther = () => one.run(`curl ${other.origin}/account -b phone.cookies`)
  expect((await accountOnOther()).status).toBe(200)
  await one.run(`curl -X POST ${one.origin}/logout -b phone.cookies`)
  expect((await accountOnOther()).status).toBe(401)
})

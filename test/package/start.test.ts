import { expect, test } from 'vitest'
import { spawnServer } from '../support/process.ts'
import { startRedis } from '../support/redis.ts'
import { cloneWorkTree, run, USER_ENV } from './install.ts'

const SETUP_TIMEOUT = 600_000

test(
  '`npm start` on a fresh clone runs the shop, on the embedded store and on Redis',
  { timeout: SETUP_TIMEOUT },
  async () => {
    const clone = await cloneWorkTree()
    await using redis = await startRedis()

    for (const REDIS_URL of [undefined, redis.url]) {
      const env = { ...USER_ENV, npm_config_prefer_offline: 'true', PORT: '0', REDIS_URL }
      await using shop = spawnServer('npm', ['start'], { cwd: clone, env })
      await shop.until(() => shop.output().includes('Ctrl-C'), { timeout: SETUP_TIMEOUT })
      expect(shop.output().includes('Installing the npm packages')).toBe(REDIS_URL === undefined)

      const url = `${/^The shop is at (http:\/\/127\.0\.0\.1:\d+),/m.exec(shop.output())[1]}/products/1`
      const read = () => fetch(url).then((response) => response.json())
      expect(await read()).toMatchObject({ price: 4000 })
      await fetch(url, { method: 'PATCH', headers: { 'content-type': 'application/json' }, body: '{"price":3500}' })
      expect(await read()).toMatchObject({ price: 3500 })
      await expect.poll(read).toMatchObject({ price: 3500, source: 'l1' })
      expect(await redis.client.exists('shop:shop:product:1')).toBe(REDIS_URL ? 1 : 0)
      await shop.stop('SIGINT')
    }
    expect(await run(clone, 'git', 'status', '--porcelain')).toBe('')
  },
)

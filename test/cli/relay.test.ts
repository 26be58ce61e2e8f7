import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { OPERATOR, startFleet } from '../console/fleet.ts'
import { freePort, LOOPBACK } from '../support/process.ts'
import { startPostgres } from '../support/postgres.ts'
import { startRedis } from '../support/redis.ts'
import { file, run, start } from './run.ts'

const EXAMPLE = /```yaml\n([^`]*)/.exec(readFileSync(new URL('../../docs/cli.md', import.meta.url), 'utf8'))[1]

test("the manual's relay invalidates what SQL changes, shows in the status, and stops in order", async () => {
  await using redis = await startRedis()
  await using postgres = await startPostgres()
  await using db = await postgres.database()
  await using fleet = await startFleet(redis.url)
  await db.query(
    'CREATE TABLE products (id int PRIMARY KEY, category text); ALTER TABLE products REPLICA IDENTITY FULL',
  )
  const config = file('relay.yaml', EXAMPLE.replace('prefix: shop', `prefix: ${fleet.prefix}`))
  const env = { REDIS_URL: redis.url, DATABASE_URL: db.url }
  await using relay = start(['relay', config], env)
  await relay.until(() => relay.output().includes('postgres following'))

  await fleet.b.products.getMany([1, 2])
  await db.query("INSERT INTO products VALUES (1, 'garden')")
  await expect.poll(() => fleet.b.products.inspect(1)).toBeUndefined()
  expect(await fleet.b.products.inspect(2)).toBeDefined()
  const status = async () => (await run('status', { CACHEFENCE_URL: fleet.a.url, CACHEFENCE_TOKEN: OPERATOR })).stdout
  await expect.poll(status).toMatch(/^relay .*^postgres .*following/ms)
  await relay.stop()
  expect(await relay.result).toMatchObject({ code: 0, stderr: '' })

  const misspelt = file('relay.yaml', EXAMPLE.replace('key: id', 'key: idd'))
  expect(await run(['relay', misspelt], env)).toMatchObject({ code: 2, stderr: expect.stringContaining('idd') })
})

test('a relay whose database is away at the start fails, without its password', async () => {
  await using redis = await startRedis()
  const env = { REDIS_URL: redis.url, DATABASE_URL: `postgres://ada:hunter2@${LOOPBACK}:${await freePort()}/shop` }
  const { code, stdout, stderr } = await run(['relay', file('relay.yaml', EXAMPLE), '--json'], env)
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('ECONNREFUSED') })
  expect(JSON.parse(stdout.split('\n')[0])).toMatchObject({ event: 'warning', about: 'unused-prefix' })
  expect(stdout + stderr).not.toContain('hunter2')
})

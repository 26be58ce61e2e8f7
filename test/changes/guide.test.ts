import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { createProject, ROOT, typeErrors } from '../guides/project.ts'
import { startPostgres } from '../support/postgres.ts'
import { FROM_SOURCE } from '../support/process.ts'
import { startRedis } from '../support/redis.ts'

const blocks = readFileSync(join(ROOT, 'docs/changes.md'), 'utf8').matchAll(/^```ts\n(.*?)^```/gms)
const DRIVERS = `import { DatabaseSync } from 'node:sqlite'
import { createCache } from 'cachefence'
import { openOutbox } from 'cachefence/outbox'
import { createPool } from 'mysql2/promise'
const [sqlite, mysql] = [new DatabaseSync(':memory:'), createPool({})]
const one: bigint | number = await (await openOutbox(createCache(), { db: sqlite })).transaction((db) => db.prepare('').run().changes)
const two: number = await (await openOutbox(createCache(), { db: mysql })).transaction((db) => db.threadId)`
const project = createProject({
  'changes.ts': [...blocks.map((block) => block[1]), 'await pool.end()'].join('\n'),
  'drivers.ts': DRIVERS,
})

test('the code of the guide compiles, runs to its end, and leaves no slot', { timeout: 120_000 }, async () => {
  expect(await typeErrors(project)).toBe('')
  await using redis = await startRedis()
  await using server = await startPostgres()
  await using db = await server.database()
  await db.query(`CREATE TABLE users (id INT PRIMARY KEY, org_id INT, name TEXT); ALTER TABLE users REPLICA IDENTITY FULL;
    INSERT INTO users VALUES (42, 7, 'Bo')`)
  const env = { REDIS_URL: redis.url, DATABASE_URL: db.url }
  await promisify(execFile)(process.execPath, [FROM_SOURCE, 'changes.ts'], { cwd: project, env })
  expect(await db.query('SELECT name FROM users')).toEqual([{ name: 'Ada' }])
  expect(await db.query('SELECT FROM pg_replication_slots')).toEqual([])
})

// The `ts` blocks of each page are one program, which is type-checked and run.
import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { createProject, ROOT, typeErrors } from '../guides/project.ts'
import { startPostgres } from '../support/postgres.ts'
import { FROM_SOURCE } from '../support/process.ts'
import { startRedis } from '../support/redis.ts'
import { secret } from './support.ts'

const PAGES = ['sessions', 'encryption']

function codeOf(page, language) {
  const blocks = readFileSync(join(ROOT, `docs/${page}.md`), 'utf8').matchAll(/^```(\w+)\n(.*?)^```/gms)
  return [...blocks].flatMap((block) => (block[1] === language ? [block[2]] : [])).join('\n')
}

test('the examples compile, and their assertions hold', async () => {
  const cwd = createProject(Object.fromEntries(PAGES.map((page) => [`${page}.ts`, codeOf(page, 'ts')])))
  expect(await typeErrors(cwd)).toBe('')
  await using redis = await startRedis()
  await using postgres = await startPostgres()
  await using db = await postgres.database()
  await db.query(codeOf('sessions', 'sql'))
  const secrets = { CACHE_ID_SECRET: secret(1), CACHE_KEY: secret(2), COOKIE_SECRET: secret(3) }
  const env = { REDIS_URL: redis.url, DATABASE_URL: db.url, ...secrets }
  for (const page of PAGES) {
    const { stderr } = await promisify(execFile)(process.execPath, [FROM_SOURCE, `${page}.ts`], { cwd, env })
    expect(stderr).toBe('')
  }
  expect(await db.query('SELECT entry FROM cachefence_revocations')).toHaveLength(1)
})

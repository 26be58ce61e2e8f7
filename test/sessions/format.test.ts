// format-1.json holds records and a journal as format 1 wrote them, just before one session was revoked.
import { DatabaseSync } from 'node:sqlite'
import { expect, test } from 'vitest'
import { Cache } from '../../src/cache/cache.ts'
import { runtimeOf } from '../../src/cache/runtime.ts'
import { defineCodes, defineSessions } from '../../src/sessions/index.ts'
import { MemoryServer } from '../../src/store/memory/server.ts'
import { VirtualClock } from '../support/virtual-clock.ts'
import sample from './format-1.json' with { type: 'json' }
import { encryption } from './support.ts'

/** `random` decides the server's lineage. The sample was written under 0.5. */
async function restore(random) {
  const clock = new VirtualClock()
  const { open } = new MemoryServer({ clock, random: () => random, wallTime: () => sample.time })
  const cache = new Cache({ prefix: 'app', encryption }, { clock, open })
  const swaps = Object.entries(sample.records).map(([key, value]) => ({ key, value, expect: '', ttl: 60_000 }))
  await runtimeOf(cache).store.swap(swaps)
  return cache
}

test('a session and a code of format 1 open', async () => {
  await using cache = await restore(0.5)
  const sessions = defineSessions(cache, { name: 'auth:session', ttl: '1h' })
  cache.on('alert', () => {})
  const session = await sessions.get(sample.live)
  expect(session).toMatchObject({ userId: 42, data: { role: 'admin' }, createdAt: new Date(sample.time) })
  expect(await sessions.list(42)).toEqual([session])
  expect(await defineCodes(cache, { name: 'auth:sms' }).redeem(42, sample.code)).toEqual({ data: 'data' })
})

test('a journal of format 1 tells the live session from the revoked one', async () => {
  using db = new DatabaseSync(':memory:')
  db.exec(sample.table)
  for (const row of sample.journal) {
    db.prepare('INSERT INTO cachefence_revocations VALUES (:subject, :entry, :format, :expires_at)').run(row)
  }
  await using cache = await restore(0.25)
  const sessions = defineSessions(cache, { name: 'auth:session', ttl: '1h', journal: { db } })
  expect(await sessions.get(sample.live)).toBeDefined()
  expect(await sessions.get(sample.revoked)).toBeUndefined()
})

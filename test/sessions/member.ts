// One process of the fleet in fleet.test.ts. It runs the calls that its parent sends.
import { DatabaseSync } from 'node:sqlite'
import { setTimeout as sleep } from 'node:timers/promises'
import { createCache } from '../../src/index.ts'
import { defineSessions } from '../../src/sessions/index.ts'

const { redis, encryption, journal } = JSON.parse(process.argv[2]!)
const cache = createCache({ redis, encryption, timeout: '2s' })
// The test cuts links on purpose, and sees each call's own outcome.
cache.on('error', () => {})

function openJournal() {
  const db = new DatabaseSync(journal, { timeout: 5000 })
  db.exec('PRAGMA synchronous = OFF')
  return { journal: { db } }
}

const sessions = defineSessions(cache, { name: 'auth:session', ttl: '1h', idle: '30m', ...(journal && openJournal()) })

const calls = {
  create: async (user) => (await sessions.create(user, { visits: 0 })).token,
  accepts: async (token) => (await sessions.get(token)) !== undefined,
  /** A request that reads the session, takes its time, and saves. */
  async slowSave(token, ms) {
    const session = await sessions.get(token)
    await sleep(ms)
    await sessions.update(token, { visits: (session?.data.visits ?? 0) + 1 })
  },
  revoke: (token) => sessions.revoke(token),
  revokeAll: (_, user) => sessions.revokeAll(user),
  rotate: (token) => sessions.rotate(token).then((rotated) => rotated ?? sessions.revoke(token)),
}

process.on('message', ([id, name, ...args]) => {
  calls[name](...args).then(
    (value) => process.send!([id, { value }]),
    (error) => process.send!([id, { error: String(error) }]),
  )
})
await cache.ready()
console.log('ready')

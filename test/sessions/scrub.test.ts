import { readdirSync } from 'node:fs'
import { expect, test } from 'vitest'
import { createCache, ScrubError } from '../../src/index.ts'
import { LOOPBACK, waitFor } from '../support/process.ts'
import { startProxy } from '../support/proxy.ts'
import { startCluster, startRedis, startSentinel } from '../support/redis.ts'
import { connect, filesHolding } from './support.ts'

const ON_DISK = { appendonly: 'yes', appendfsync: 'always', rdbcompression: 'no', 'repl-diskless-sync-delay': 0 }
const [ID, VALUE, KEPT] = ['ada@example.com', 'Lovelace Road', 'Babbage Street']

async function startReplicated(config, via = (primary) => primary) {
  const primary = await startRedis({ config })
  const replica = await startRedis({ config: { ...config, replicaof: `${LOOPBACK} ${(await via(primary)).port}` } })
  await waitFor(async () => (await replica.info('master_link_status')) === 'up')
  const servers = [primary, replica]
  return { target: primary.url, servers, [Symbol.asyncDispose]: () => Promise.all(servers.map((each) => each.kill())) }
}

/** Caches two customers, with a previous version and a tag, and waits until the files hold the one to be purged. */
async function fill(cache, servers) {
  const customers = cache.define({
    name: 'customer',
    ttl: '1h',
    load: (email) => ({ street: email === ID ? VALUE : KEPT, region: email === ID ? 1 : 2 }),
    tags: ({ region }) => [`region:${region}`, 'customers'],
  })
  await customers.getMany([ID, 'charles@example.com'])
  await customers.refresh(ID)
  await waitFor(() => servers.filter((server) => filesHolding(server, VALUE).length > 0).length >= 2)
  for (const { client } of servers) await waitFor(() => client.save())
  return customers
}

const everywhere = (servers, text) => servers.flatMap((server) => filesHolding(server, text))

test.each([
  ['a primary and its replica', () => startReplicated(ON_DISK)],
  ['Sentinel', () => startSentinel({ replicas: 1, config: ON_DISK })],
  ['a Cluster', () => startCluster({ replicas: 1, config: ON_DISK })],
])('on %s, no file holds the id or the value after purge and scrub', async (_, start) => {
  await using redis = await start()
  await using cache = await connect(redis.target)
  const customers = await fill(cache, redis.servers)
  await customers.invalidate(ID, { purge: true })
  expect(everywhere(redis.servers, VALUE).join()).toMatch(/\.aof.*\.rdb|\.rdb.*\.aof/)

  const { nodes } = await cache.scrub()
  expect(nodes).toMatchObject(redis.servers.map(() => ({ aof: 'rewritten', rdb: 'rewritten', problems: [] })))
  expect([...everywhere(redis.servers, ID), ...everywhere(redis.servers, VALUE)]).toEqual([])
  expect(everywhere(redis.servers, KEPT)).not.toEqual([])
  expect((await customers.getEntry('charles@example.com')).source).toBe('l1')
})

test.each([
  ['a tag', (cache) => cache.invalidateTag('region:1', { purge: true })],
  ['a whole cache', (cache) => cache.clear('customer', { purge: true })],
])('the same holds for the purge of %s', async (_, purge) => {
  await using redis = await startReplicated(ON_DISK)
  await using cache = await connect(redis.target)
  await fill(cache, redis.servers)
  await purge(cache)
  await cache.scrub()
  expect([...everywhere(redis.servers, ID), ...everywhere(redis.servers, VALUE)]).toEqual([])
})

test('a rewrite that began before the purge does not count', async () => {
  await using redis = await startReplicated(ON_DISK)
  await using cache = await connect(redis.target)
  const customers = await fill(cache, redis.servers)
  const [primary] = redis.servers
  await primary.client.config('SET', 'rdb-key-save-delay', '50000')
  await primary.client.bgrewriteaof()
  await primary.client.config('SET', 'rdb-key-save-delay', '0')
  await customers.invalidate(ID, { purge: true })
  await Promise.all([cache.scrub(), cache.scrub()])
  expect(everywhere(redis.servers, VALUE)).toEqual([])
})

test('it names a replica that has not had the purge, and scrubs the rest', async () => {
  await using stack = new AsyncDisposableStack()
  let link
  await using redis = await startReplicated(ON_DISK, async (primary) => (link = stack.use(await startProxy(primary))))
  await using cache = await connect(redis.target)
  const customers = await fill(cache, redis.servers)
  link.silence()
  await customers.invalidate(ID, { purge: true })
  const error = await cache.scrub({ timeout: '3s' }).catch((failure) => failure)
  expect(error).toBeInstanceOf(ScrubError)
  expect(error.message).toContain(`${redis.servers[1].port} (replica): no file was rewritten: it has not caught up`)
  expect(error.report).toMatchObject({ complete: false, nodes: [{ role: 'primary' }, { aof: 'failed' }] })
})

test('it names a file that the server will not rewrite', async () => {
  await using redis = await startRedis({ config: { ...ON_DISK, 'rename-command': 'BGREWRITEAOF ""' } })
  await using cache = await connect(redis.url)
  const { report } = await cache.scrub().catch((failure) => failure)
  expect(report.nodes).toMatchObject([
    { aof: 'failed', rdb: 'rewritten', problems: [expect.stringMatching(/append-only.*unknown command/)] },
  ])
})

test('a server with nothing on disk stays that way, but a snapshot made by hand is rewritten', async () => {
  await using redis = await startRedis()
  await using cache = await connect(redis.url)
  expect((await cache.scrub()).nodes).toMatchObject([{ aof: 'off', rdb: 'off' }])
  expect(readdirSync(redis.dir)).toEqual(['redis.conf'])
  await redis.client.save()
  expect((await cache.scrub()).nodes).toMatchObject([{ aof: 'off', rdb: 'rewritten' }])
})

test('an instance that had not read the dropped part of the log serves nothing old', async () => {
  await using redis = await startRedis()
  await using link = await startProxy(redis)
  await using writer = await connect(redis.url)
  await using reader = await connect(link.url)
  let street = VALUE
  const [written, read] = [writer, reader].map((cache) =>
    cache.define({ name: 'street', ttl: '1h', load: () => street }),
  )
  await waitFor(async () => (await read.getEntry(ID)).source === 'l1')
  link.cut()
  street = KEPT
  await written.invalidate(ID, { purge: true })
  await writer.scrub()
  link.heal()
  await waitFor(async () => (await read.getEntry('other')).source === 'l1')
  expect(await read.get(ID)).toBe(KEPT)
})

test('the embedded store has no files, and a schedule can run it', async () => {
  await using cache = createCache()
  const report = await new Promise((resolve) =>
    cache.schedule('scrub', '* * * * * *', () => cache.scrub().then(resolve)),
  )
  expect(report).toEqual({ complete: true, nodes: [] })
  await expect(cache.scrub({ timeout: 5 })).rejects.toThrow('needs a unit')
})

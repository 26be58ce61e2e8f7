import { freePort, LOOPBACK, waitFor } from './process.ts'
import { type RedisConfig, type RedisServer, startRedis, startSentinelProcess } from './redis-server.ts'

export { type RedisConfig, type RedisServer, startRedis }

const SLOT_COUNT = 16_384
const PRIMARY_NAME = 'main'
/** A first sync would otherwise wait five seconds for more replicas. */
const SYNC_AT_ONCE = { 'repl-diskless-sync-delay': 0 }

interface Topology extends AsyncDisposable {
  /** Every data server, whatever its role is by now. */
  servers: RedisServer[]
  stop(): Promise<void>
}

function times<Result>(count: number, make: () => Promise<Result>): Promise<Result[]> {
  return Promise.all(Array.from({ length: count }, make))
}

function topology(servers: RedisServer[], others: RedisServer[] = []): Topology {
  const stop = async () => void (await Promise.all([...servers, ...others].map((server) => server.kill())))
  return { servers, stop, [Symbol.asyncDispose]: stop }
}

/** Waits until `check` holds for each server. */
function everyServer(servers: RedisServer[], what: string, check: (server: RedisServer) => Promise<boolean>) {
  return Promise.all(servers.map((server) => waitFor(() => check(server), { what, timeout: 60_000 })))
}

function replicasInSync(replicas: RedisServer[]) {
  return everyServer(replicas, 'a replica to sync', async (each) => (await each.info('master_link_status')) === 'up')
}

export interface SentinelSet extends Topology {
  /** What to pass as `redis:`. */
  target: { sentinels: { host: string; port: number }[]; name: string }
  name: string
  /** The roles at the start. */
  primary: RedisServer
  replicas: RedisServer[]
  sentinels: RedisServer[]
  /** The server that a sentinel (the first by default) now names as the primary. */
  currentPrimary(sentinel?: RedisServer): Promise<RedisServer>
}

/** Starts a primary, its replicas and three sentinels, and waits until they are able to fail over. */
export async function startSentinel({
  replicas: replicaCount = 2,
  downAfter = 2000,
  config = {} as RedisConfig,
} = {}): Promise<SentinelSet> {
  const common = { ...SYNC_AT_ONCE, masterauth: config.requirepass ?? '', ...config }
  const primary = await startRedis({ config: common })
  const replicas = await times(replicaCount, () =>
    startRedis({ config: { ...common, replicaof: `${LOOPBACK} ${primary.port}` } }),
  )
  // A sentinel learns of replicas from the primary's INFO, which it reads at once and then only every ten seconds.
  await replicasInSync(replicas)
  const sentinels = await times(3, () =>
    startSentinelProcess({
      sentinel: [
        `monitor ${PRIMARY_NAME} ${LOOPBACK} ${primary.port} 2`,
        `down-after-milliseconds ${PRIMARY_NAME} ${downAfter}`,
        `failover-timeout ${PRIMARY_NAME} 5000`,
        ...(config.requirepass === undefined ? [] : [`auth-pass ${PRIMARY_NAME} ${String(config.requirepass)}`]),
      ],
    }),
  )
  await everyServer(sentinels, 'the sentinels to meet', async (sentinel) => {
    const status = await sentinel.info('master0')
    return status?.endsWith(`slaves=${replicaCount},sentinels=3`) === true
  })

  const servers = [primary, ...replicas]
  return {
    ...topology(servers, sentinels),
    target: { sentinels: sentinels.map(({ port }) => ({ host: LOOPBACK, port })), name: PRIMARY_NAME },
    name: PRIMARY_NAME,
    primary,
    replicas,
    sentinels,
    async currentPrimary(sentinel = sentinels[0]!) {
      const [, port] = (await sentinel.client.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', PRIMARY_NAME)) as string[]
      return servers.find((server) => server.port === Number(port))!
    },
  }
}

export interface RedisCluster extends Topology {
  /** What to pass as `redis:`. */
  target: { cluster: string[] }
  /** The roles at the start. The slots are split evenly, in this order. */
  shards: { primary: RedisServer; replicas: RedisServer[] }[]
}

/** Starts a Cluster with `replicas` replicas for each shard, and waits until every node knows all of it. */
export async function startCluster({
  shards: shardCount = 3,
  replicas: replicaCount = 0,
  config = {} as RedisConfig,
} = {}): Promise<RedisCluster> {
  const startNode = async () => {
    const bus = await freePort()
    const own = { 'cluster-enabled': 'yes', 'cluster-port': bus, 'cluster-node-timeout': 3000 }
    return Object.assign(await startRedis({ config: { ...SYNC_AT_ONCE, ...own, ...config } }), { bus })
  }
  const shards = await times(shardCount, async () => ({
    primary: await startNode(),
    replicas: await times(replicaCount, startNode),
  }))
  const servers = shards.flatMap(({ primary, replicas }) => [primary, ...replicas])

  const firstSlot = (shard: number) => Math.floor((shard * SLOT_COUNT) / shardCount)
  for (const [shard, { primary }] of shards.entries()) {
    await primary.client.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot(shard), firstSlot(shard + 1) - 1)
  }
  for (const [index, server] of servers.entries()) await server.client.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1)
  for (const [index, server] of servers.entries()) {
    for (const peer of servers.slice(0, index))
      await server.client.call('CLUSTER', 'MEET', LOOPBACK, peer.port, peer.bus)
  }
  for (const { primary, replicas } of shards) {
    const id = String(await primary.client.call('CLUSTER', 'MYID'))
    await everyServer(replicas, 'a replica to meet its primary', async ({ client }) => {
      return (await client.call('CLUSTER', 'REPLICATE', id)) === 'OK'
    })
  }
  await replicasInSync(shards.flatMap(({ replicas }) => replicas))
  await everyServer(servers, 'the cluster to form', async ({ client }) => {
    const info = String(await client.call('CLUSTER', 'INFO'))
    const nodes = String(await client.call('CLUSTER', 'NODES'))
    return (
      info.includes('cluster_state:ok') &&
      info.includes(`cluster_slots_ok:${SLOT_COUNT}`) &&
      nodes.split('slave ').length - 1 === shardCount * replicaCount
    )
  })

  return { ...topology(servers), target: { cluster: shards.map(({ primary }) => primary.url) }, shards }
}

/** Gives `slots` to `to`, as `redis-cli --cluster reshard` does. `midway` runs once some keys have moved. */
export async function moveSlots(
  slots: readonly number[],
  from: RedisServer,
  to: RedisServer,
  midway?: (slot: number) => Promise<unknown>,
): Promise<void> {
  const [source, destination] = await Promise.all([from, to].map(({ client }) => client.cluster('MYID')))
  for (const slot of slots) {
    const moveKeys = async (count: number) => {
      const keys = await from.client.cluster('GETKEYSINSLOT', slot, count)
      if (keys.length > 0)
        await from.client.call('MIGRATE', LOOPBACK, to.port, '', 0, 10_000, 'REPLACE', 'KEYS', ...keys)
      return keys.length
    }
    await to.client.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', source!)
    await from.client.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', destination!)
    await moveKeys(2)
    await midway?.(slot)
    while ((await moveKeys(100)) > 0);
    for (const { client } of [to, from]) await client.call('CLUSTER', 'SETSLOT', slot, 'NODE', destination!)
  }
}

/** The primary that holds `key`, in the view of `asked`. */
export async function ownerOf(servers: RedisServer[], key: string, asked = servers[0]!): Promise<RedisServer> {
  const slot = await asked.client.cluster('KEYSLOT', key)
  const range = (await asked.client.cluster('SLOTS')).find(([first, last]) => first <= slot && slot <= last)
  return servers.find(({ port }) => port === range?.[2]?.[1])!
}

/** Waits until `replica` has all that `primary` has, then cuts it off. Returns what lets it connect again. */
export async function stopReplicating(primary: RedisServer, replica: RedisServer): Promise<() => Promise<unknown>> {
  const offset = Number(await primary.info('master_repl_offset'))
  await waitFor(
    async () =>
      (await replica.info('master_link_status')) === 'up' && Number(await replica.info('slave_repl_offset')) >= offset,
  )
  await replica.client.config('SET', 'masteruser', 'nobody', 'masterauth', 'wrong')
  await replica.client.client('KILL', 'TYPE', 'MASTER')
  return () => replica.client.config('SET', 'masteruser', '', 'masterauth', '')
}

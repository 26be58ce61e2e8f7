import { setTimeout as sleep } from 'node:timers/promises'
import { waitFor } from '../../support/process.ts'
import type { RedisServer } from '../../support/redis.ts'
import type { Random } from '../workload/random.ts'
import type { Fleet } from './fleet.ts'

export interface Scene {
  fleet: Fleet
  random: Random
  /** The data servers, whatever their roles. */
  servers: RedisServer[]
  /** Every port that a worker may connect to. */
  ports: number[]
}

/** Each does its harm, undoes it, and resolves when the servers are whole again. */
export type Faults = Record<string, (scene: Scene) => Promise<unknown>>

/** Some are shorter than the L1 lease and some longer. */
const aWhile = (random: Random) => sleep(random.scale(100, 2000))

export const patiently = <Value>(what: string, condition: () => Promise<Value>) =>
  waitFor(condition, { what, timeout: 90_000, interval: 100 })

export async function primariesOf(servers: RedisServer[]): Promise<RedisServer[]> {
  const roles = await Promise.all(servers.map((server) => server.info('role')))
  return servers.filter((_, index) => roles[index] === 'master')
}

export async function replicasOf(primary: RedisServer, servers: RedisServer[]): Promise<RedisServer[]> {
  const ports = await Promise.all(servers.map((server) => server.info('master_port')))
  return servers.filter((_, index) => Number(ports[index]) === primary.port)
}

function onLinks(harm: (worker: Fleet['workers'][number], ports: number[]) => Promise<void>): Faults[string] {
  return async ({ fleet, random, ports }) => {
    const worker = random.pick(fleet.workers)
    await harm(worker, random.chance(0.5) ? ports : random.some(ports, 0.5))
    await aWhile(random)
    await worker.tell('heal')
  }
}

function onPrimary(harm: (primary: RedisServer, random: Random) => Promise<unknown>): Faults[string] {
  return async ({ servers, random }) => harm(random.pick(await primariesOf(servers)), random)
}

export const INSTANCE_FAULTS: Faults = {
  'kill -9 of an instance': ({ fleet, random }) => fleet.replace(random.pick(fleet.workers)),
  async 'SIGSTOP of an instance'({ fleet, random }) {
    const { process } = random.pick(fleet.workers)
    process.pause()
    await aWhile(random)
    process.resume()
  },
  'cut links': onLinks((worker, ports) => worker.tell('cut', ports)),
  'silent links': onLinks((worker, ports) => worker.tell('silence', ports, false)),
  'links silent one way': onLinks((worker, ports) => worker.tell('silence', ports, true)),
}

export const SERVER_FAULTS: Faults = {
  'restart from an older snapshot': onPrimary(async (primary, random) => {
    await patiently('a snapshot', () => primary.client.save())
    await aWhile(random)
    await primary.restart()
  }),
  'SIGSTOP of Redis': onPrimary(async (primary, random) => {
    primary.pause()
    await sleep(random.scale(100, 1200))
    primary.resume()
  }),
  FLUSHALL: onPrimary(({ client }) => client.flushall()),
  'eviction of any key': onPrimary(async ({ client }, random) => {
    const keys = await client.keys('*')
    await Promise.all(keys.filter(() => random.chance(0.2)).map((key) => client.del(key)))
  }),
  'full memory': onPrimary(async ({ client }, random) => {
    await client.config('SET', 'maxmemory-policy', 'noeviction', 'maxmemory', '1')
    await aWhile(random)
    await client.config('SET', 'maxmemory', '2gb', 'maxmemory-policy', 'volatile-lru')
  }),
  'SCRIPT FLUSH': onPrimary(({ client }) => client.script('FLUSH')),
}

/** Stops the replicas from following, lets the primary take writes that they never see, and kills it. */
export async function killAheadOfReplicas(primary: RedisServer, { servers, random }: Scene): Promise<void> {
  const replicas = await replicasOf(primary, servers)
  for (const replica of replicas) replica.pause()
  await primary.client.call('CLIENT', 'KILL', 'TYPE', 'replica')
  await sleep(random.between(200, 600))
  await primary.kill()
  for (const replica of replicas) replica.resume()
}

/** Waits until there are just so many primaries, and every other server is in sync with one. */
export function replicationIsWhole(servers: RedisServer[], primaries: number): Promise<unknown> {
  return patiently('the replicas to follow', async () => {
    const links = await Promise.all(servers.map((server) => server.info('master_link_status')))
    return !links.includes('down') && links.filter((link) => link === undefined).length === primaries
  })
}

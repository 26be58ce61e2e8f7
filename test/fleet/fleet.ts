import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { LEASE_MS } from '../../src/store/port.ts'
import { type ServerProcess, spawnServer, tempDir, waitFor } from '../support/process.ts'
import { type Proxy, startProxy } from '../support/proxy.ts'
import { startRedis } from '../support/redis.ts'
import { openChannel, type Remote } from './channel.ts'
import type { Commands } from './instance.ts'

export interface InstanceOptions {
  /** Options of `createCache` and of `define`. */
  cache?: object
  define?: object
  /** Milliseconds by which the wall clock is off. */
  clockOffset?: number
  /** Reaches Redis through a proxy of its own. */
  proxied?: boolean
}

export type Instance = Remote<Commands> & { process: ServerProcess; link: Proxy }

/** What every instance loads from. A row is `'old'` until a test sets it. */
export class Database {
  readonly rows = new Map<string, unknown>()
  /** The key of each load so far. */
  readonly loads: string[] = []
  /** Runs after a load has read its row, and may hold it or fail it. */
  afterRead: (key: string) => unknown = () => {}
  /** The function that `write` runs. */
  commit = async (key: string): Promise<unknown> => void this.rows.set(key, 'new')

  async load(key: string): Promise<unknown> {
    this.loads.push(key)
    const value = this.rows.get(key) ?? 'old'
    await this.afterRead(key)
    return value
  }
}

/** Keeps a busy machine from passing for an outage, in tests that are about something else. */
export const PATIENT = { timeout: '10s' }

/** The longest that a writer may wait for a member that does not answer: one lease, and never a second. */
export const ONE_LEASE = { least: LEASE_MS * 0.99, most: LEASE_MS * 2 }

export const CHILD_ENV = { NODE_COMPILE_CACHE: tempDir('compiled') }

/** Starts a Redis and one process for each of `members`, all of which end with the test. */
export async function startFleet(members: InstanceOptions[] = [{}, {}, {}, {}]) {
  const stack = new AsyncDisposableStack()
  onTestFinished(() => stack.disposeAsync())
  const redis = stack.use(await startRedis())
  const db = new Database()

  async function start(options: InstanceOptions): Promise<Instance> {
    const link = options.proxied ? stack.use(await startProxy(redis)) : undefined
    const cache = { redis: (link ?? redis).url, prefix: 'fleet', ...PATIENT, ...options.cache }
    const parameters = [join(import.meta.dirname, 'instance.ts'), JSON.stringify({ ...options, cache })]
    const child = stack.use(
      spawnServer(process.execPath, parameters, {
        stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
        serialization: 'advanced',
        env: CHILD_ENV,
      }),
    )
    const remote = openChannel<Commands>(child.child, { load: (key) => db.load(key), commit: (key) => db.commit(key) })
    const crashed = child.exited.then((code) => Promise.reject(new Error(`Ended with ${code}:\n${child.output()}`)))
    await Promise.race([remote.ready(), crashed])
    return Object.create(remote, { process: { value: child }, link: { value: link } })
  }

  const instances = await Promise.all(members.map(start))
  // The first change on a new Redis waits out a lease, which no test is to mistake for a wait of its own.
  await instances[0]!.invalidate('settle')
  return { redis, db, instances }
}

/** Resolves once each instance answers `key` from its L1, so that a test of an invalidation has something to void. */
export async function holdInL1(instances: Instance[], key: string): Promise<void> {
  for (const instance of instances) await waitFor(async () => (await instance.getEntry(key)).source === 'l1')
}

export function readOnAll(instances: Instance[], key: string): Promise<unknown[]> {
  return Promise.all(instances.map((instance) => instance.get(key)))
}

export async function elapsed(task: () => Promise<unknown>): Promise<number> {
  const started = performance.now()
  await task()
  return performance.now() - started
}

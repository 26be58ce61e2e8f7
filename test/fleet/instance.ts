// One instance of a service, in a process of its own. The test that starts it plays the database.
import { flushCompileCache } from 'node:module'
import { mock } from 'node:test'
import { createCache } from '../../src/index.ts'
import { openChannel } from './channel.ts'
import type { Database, InstanceOptions } from './fleet.ts'

flushCompileCache()

const { cache: cacheOptions, define, clockOffset }: InstanceOptions = JSON.parse(process.argv[2]!)

if (clockOffset) {
  const now = () => Math.round(performance.timeOrigin + performance.now() + clockOffset)
  mock.timers.enable({ apis: ['Date'], now: now() })
  setInterval(() => mock.timers.setTime(now()), 1)
  mock.method(Temporal.Now, 'instant', () => Temporal.Instant.fromEpochMilliseconds(now()))
}

const cache = createCache(cacheOptions as never)
const rows = cache.define({
  name: 'row',
  ttl: '10m',
  load: (key: string): Promise<unknown> => database.load(key),
  tags: (_, key) => [`tag:${key}`],
  ...define,
})

const slowMembers: string[] = []
const errors: string[] = []
cache.on('slowMember', ({ instance }) => slowMembers.push(instance))
cache.on('error', (error) => errors.push(error.message))

const commands = {
  ready: () => cache.ready(),
  close: () => cache.close(),
  get: (key: string) => rows.get(key),
  getEntry: (key: string) => rows.getEntry(key),
  peek: (key: string) => rows.peek(key),
  inspect: (key: string) => rows.inspect(key),
  stampede: (key: string, callers: number) => Promise.all(Array.from({ length: callers }, () => rows.get(key))),
  /** Every way to read, begun in one tick. */
  readEveryWay: (key: string) =>
    Promise.all([
      rows.peek(key),
      rows.get(key),
      rows.getMany([key]).then(([value]) => value),
      rows.getEntry(key).then(({ value }) => value),
    ]),
  invalidate: (key: string, options?: object) => rows.invalidate(key, options),
  invalidateTag: (key: string) => cache.invalidateTag(`tag:${key}`),
  clear: () => rows.clear(),
  refresh: (key: string) => rows.refresh(key),
  refreshAll: () => rows.refreshAll(),
  write: (key: string) => rows.write(key, () => database.commit(key)),
  wallClock: () => Date.now(),
  slowMembers: () => slowMembers,
  errors: () => errors,
}

export type Commands = typeof commands

const database = openChannel<Pick<Database, 'load' | 'commit'>>(process, commands)

import { onTestFinished } from 'vitest'
import { createCache } from '../../src/index.ts'
import { waitFor } from '../support/process.ts'
import { startRedis } from '../support/redis.ts'
import { type Database, PATIENT } from './fleet.ts'

/** A Redis that ends with the test. */
export async function ownRedis(options?: Parameters<typeof startRedis>[0]) {
  const redis = await startRedis(options)
  onTestFinished(() => redis.kill())
  return redis
}

/** An instance in the test's own process, for faults that lie in Redis or on the way there. It ends with the test. */
export function openLocal({ url }: { url: string }, db: Database, options: object = PATIENT, define: object = {}) {
  const cache = createCache({ redis: url, prefix: 'fleet', ...options })
  onTestFinished(async () => void (await cache.close()))
  const errors: Error[] = []
  cache.on('error', (error) => errors.push(error))
  const rows = cache.define({
    name: 'row',
    ttl: '10m',
    load: (key: string) => db.load(key),
    tags: (_, key) => [`tag:${key}`],
    ...define,
  })
  const holdInL1 = (key: string) => waitFor(async () => (await rows.getEntry(key)).source === 'l1')
  return { cache, rows, errors, holdInL1 }
}

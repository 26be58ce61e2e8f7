import { createCache } from '../../src/index.ts'
import { generateSecret } from '../../src/values/encryption.ts'
import type { Row } from '../harness/data.ts'
import { type BenchKey, type Contender, type Setup, TTL_MS } from './index.ts'

const encryption = { idSecret: generateSecret(), keys: [generateSecret()] }

/** Default settings, but for the size of L1, which like the peers' is bounded by entries alone. */
export async function open({ redis, prefix, l1, load, tags, encrypt }: Setup): Promise<Contender> {
  const cache = createCache({ redis, prefix, ...(encrypt && { encryption }) })
  const rows = cache.define({
    name: 'row',
    ttl: `${TTL_MS}ms`,
    load,
    l1: l1 === false ? false : { maxEntries: l1, maxBytes: '4gb' },
    ...(tags && { tags: (_: Row, key: BenchKey) => tags(key) }),
    ...(encrypt && { encrypt }),
  })
  await cache.ready()
  return {
    get: (key) => rows.get(key),
    getMany: (keys) => rows.getMany(keys),
    invalidate: (key) => rows.invalidate(key),
    refresh: (key) => rows.refresh(key),
  }
}

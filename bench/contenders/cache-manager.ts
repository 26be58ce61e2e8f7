import { createCache } from 'cache-manager'
import type { Row } from '../harness/data.ts'
import { type Contender, nameOf, type Setup, TTL_MS } from './index.ts'
import { keyvStores } from './keyv-stores.ts'

/** It has no way to tell other instances of an invalidation. */
export function open(setup: Setup): Contender {
  const { load } = setup
  const cache = createCache({ stores: keyvStores(setup), ttl: TTL_MS })
  return {
    get: (key) => cache.wrap(nameOf(key), () => load(key)),
    getMany: (keys) => cache.mget<Row>(keys as string[]),
    invalidate: (key) => cache.del(nameOf(key)),
    refresh: async (key) => cache.set(nameOf(key), await load(key)),
  }
}

import { createKeyv as createRedisKeyv } from '@keyv/redis'
import { createKeyv as createMemoryKeyv } from 'cacheable'
import type { Keyv } from 'keyv'
import { type Setup, standaloneUrl } from './index.ts'

/** The levels of cacheable and cache-manager, L1 first. L1 neither clones nor serializes, and node-redis pipelines. */
export function keyvStores(setup: Setup): Keyv[] {
  const l2 = createRedisKeyv(standaloneUrl(setup), { namespace: setup.prefix })
  return setup.l1 === false ? [l2] : [createMemoryKeyv({ useClone: false, lruSize: setup.l1 }), l2]
}

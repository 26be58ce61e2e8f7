import { RedisMessageProvider } from '@qified/redis'
import { Cacheable } from 'cacheable'
import type { Row } from '../harness/data.ts'
import { type Contender, nameOf, type Setup, standaloneUrl, TTL_MS } from './index.ts'
import { keyvStores } from './keyv-stores.ts'

export function open(setup: Setup): Contender {
  const { load, fleet } = setup
  const [primary, secondary] = keyvStores(setup)
  const cache = new Cacheable({
    primary: primary!,
    ...(secondary && { secondary }),
    ...(fleet && { sync: { qified: new RedisMessageProvider({ uri: standaloneUrl(setup) }) } }),
    ttl: TTL_MS,
  })
  return {
    get: (key) => cache.getOrSet(nameOf(key), () => load(key)),
    getMany: (keys) => cache.getMany<Row>(keys as string[]),
    invalidate: (key) => cache.delete(nameOf(key)),
    refresh: async (key) => cache.set(nameOf(key), await load(key)),
  }
}

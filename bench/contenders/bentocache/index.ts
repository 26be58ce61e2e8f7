import { BentoCache, bentostore } from 'bentocache'
import { memoryDriver } from 'bentocache/drivers/memory'
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis'
import type { Row } from '../../harness/data.ts'
import { type BenchKey, type Contender, nameOf, type Setup, standaloneUrl, TTL_MS } from '../index.ts'

export function open(setup: Setup): Contender {
  const { prefix, l1, load, fleet, concurrent = false, tags } = setup
  const { hostname: host, port } = new URL(standaloneUrl(setup))
  const connection = { host, port: Number(port), enableAutoPipelining: concurrent }
  const store = bentostore().useL2Layer(redisDriver({ connection }))
  // Without serialization, 1.6.1 throws on an L1 hit of a value that came from L2, as most do in a fleet.
  if (l1 !== false) store.useL1Layer(memoryDriver({ maxItems: l1, serialize: fleet === true }))
  if (fleet) store.useBus(redisBusDriver({ connection }))
  const cache = new BentoCache({ default: 'rows', prefix, ttl: TTL_MS, stores: { rows: store } }).use('rows')
  const get = (key: BenchKey): Promise<Row> =>
    cache.getOrSet({ key: nameOf(key), factory: () => load(key), ...(tags && { tags: tags(key) }) })
  return {
    get,
    // It has no batched read.
    getMany: (keys) => Promise.all(keys.map((key) => cache.get<Row>({ key: nameOf(key) }))),
    invalidate: (key) => cache.delete({ key: nameOf(key) }),
    refresh: async (key) => cache.set({ key: nameOf(key), value: await load(key) }),
  }
}

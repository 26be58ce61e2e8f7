import { Cluster, Redis } from 'ioredis'
import { createNotificationPair, Loader, RedisCache } from 'layered-loader'
import type { Row } from '../harness/data.ts'
import { type BenchKey, type Contender, nameOf, type Setup, TTL_MS } from './index.ts'

export async function open({ redis, prefix, l1, load, fleet, concurrent = false }: Setup): Promise<Contender> {
  const options = { enableAutoPipelining: concurrent }
  const connect = (): Redis =>
    typeof redis === 'object' ? (new Cluster(redis.cluster, options) as never) : new Redis(redis as string, options)
  const bus =
    fleet && createNotificationPair<Row>({ channel: prefix, consumerRedis: connect(), publisherRedis: connect() })
  const loader = new Loader<Row, BenchKey>({
    inMemoryCache: l1 !== false && { cacheType: 'fifo-map', maxItems: l1, ttlInMsecs: TTL_MS },
    ...(redis && { asyncCache: new RedisCache<Row>(connect(), { prefix, json: true, ttlInMsecs: TTL_MS }) }),
    ...(bus && { notificationConsumer: bus.consumer, notificationPublisher: bus.publisher }),
    dataSourceGetOneFn: load,
    cacheKeyFromLoadParamsResolver: nameOf,
    cacheKeyFromValueResolver: (row) => row.id,
  })
  await loader.init()
  return {
    get: (key) => loader.get(key),
    getMany: (keys) => loader.getMany(keys as string[]),
    invalidate: (key) => loader.invalidateCacheFor(nameOf(key)),
    refresh: (key) => loader.forceRefresh(key),
  }
}

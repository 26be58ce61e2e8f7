import { createCache } from 'cachefence'
import { runtimeOf } from '../../src/cache/runtime.ts'
import { freePort, LOOPBACK } from '../support/process.ts'
import { startPostgres } from '../support/postgres.ts'
import { startRedis } from '../support/redis.ts'
import { startShop } from '../support/shop.ts'
import { startVarnish } from '../support/varnish.ts'

/** Varnish before two shop processes, which share a Redis and a PostgreSQL. */
export async function startSite() {
  await using stack = new AsyncDisposableStack()
  const redis = stack.use(await startRedis())
  const db = stack.use(await stack.use(await startPostgres()).database())
  const ports = [await freePort(), await freePort()]
  const varnish = stack.use(await startVarnish(ports.map((port) => `http://${LOOPBACK}:${port}`)))
  const env = {
    REDIS_URL: redis.url,
    DATABASE_URL: db.url,
    VARNISH_URL: varnish.url,
    CACHEFENCE_PURGE_SECRET: varnish.secret,
  }
  const running = stack.use(new AsyncDisposableStack())
  const start = async (port: number) => running.use(await startShop({ ...env, PORT: String(port) }))
  const startShops = () => Promise.all(ports.map(start))
  const shops = await startShops()

  /** Whether the purges that a first start owes, of everything and of the caches that the feed clears, are over. */
  const settled = async () => {
    const [key] = await redis.client.keys('shop:~purge:*:checkpoint')
    const { position } = await store.sync({ epoch: '', after: 0, member: null, settle: false, roster: false })
    return key !== undefined && (await redis.client.get(key))!.endsWith(`"position":${position}}`)
  }
  const { store } = runtimeOf(stack.use(createCache({ redis: redis.url, prefix: 'shop' })))
  await store.ready()
  const kept = stack.move()
  return { db, shops, startShops, url: varnish.url, settled, [Symbol.asyncDispose]: () => kept.disposeAsync() }
}

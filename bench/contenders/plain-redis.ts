import { Redis } from 'ioredis'
import type { Row } from '../harness/data.ts'
import { type BenchKey, type Contender, nameOf, type Setup, standaloneUrl, TTL_MS } from './index.ts'

/** Cache-aside with no library: `GET`, and on a miss load and `SET`. */
export function open(setup: Setup): Contender {
  const redis = new Redis(standaloneUrl(setup), { keyPrefix: `${setup.prefix}:` })
  const refresh = async (key: BenchKey): Promise<Row> => {
    const row = await setup.load(key)
    await redis.set(nameOf(key), JSON.stringify(row), 'PX', TTL_MS)
    return row
  }
  const get = async (key: BenchKey): Promise<Row> => {
    const text = await redis.get(nameOf(key))
    return text === null ? refresh(key) : (JSON.parse(text) as Row)
  }
  return { get, getMany: (keys) => Promise.all(keys.map(get)), invalidate: (key) => redis.del(nameOf(key)), refresh }
}

import { InputError } from '../base/errors.ts'
import type { RedisTarget } from '../store/redis/target.ts'
import { checkName } from '../values/options.ts'
import type { Globals } from './options.ts'

/** A URL, or as JSON whatever the `redis` option of `createCache` takes. */
export function redisTarget({ redis = process.env.CACHEFENCE_REDIS_URL }: Globals): RedisTarget {
  if (!redis) throw new InputError('Set --redis or CACHEFENCE_REDIS_URL, such as redis://127.0.0.1:6379.')
  if (!redis.trimStart().startsWith('{')) return redis
  try {
    return JSON.parse(redis) as RedisTarget
  } catch {
    // The parser's own message would quote the text, password and all.
    throw new InputError('--redis is neither a URL nor JSON, such as \'{"cluster":["redis://10.0.0.1:6379"]}\'.')
  }
}

export function prefixOf({ prefix = process.env.CACHEFENCE_PREFIX || undefined }: Globals): string | undefined {
  return prefix === undefined ? undefined : checkName(prefix, '--prefix')
}

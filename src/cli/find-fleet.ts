import { Names } from '../store/redis/names.ts'
import { connectNodes } from '../store/redis/nodes.ts'
import type { RedisTarget } from '../store/redis/target.ts'

/** The caches that instances have defined under a prefix, and the server that knows. It writes nothing. */
export async function findFleet(
  redis: RedisTarget,
  prefix: string,
): Promise<{ address: string; caches: string[] } | undefined> {
  const declarations = new Names(prefix).control.find((key) => key.endsWith(':declarations'))!
  using servers = await connectNodes(redis)
  for (const { address, client } of servers.nodes) {
    const declared = await client.hkeys(declarations).catch((error: Error) => {
      if (error.message.startsWith('MOVED')) return []
      throw error
    })
    const caches = declared.flatMap((name) => /^ids:(.*)/.exec(name)?.[1] ?? []).sort()
    if (caches.length > 0) return { address, caches }
  }
  const missing = servers.unreachable.find(({ role }) => role === 'primary')
  if (missing) throw missing.error
  return undefined
}

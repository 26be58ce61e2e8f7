import { ALL_CACHES } from '../coherence/marks.ts'
import { pagesOf } from '../store/port.ts'
import type { Section } from './entry.ts'
import { parseRedisKey } from './naming.ts'
import type { Runtime } from './runtime.ts'
import type { Space } from './space.ts'

export interface LiveEntry {
  space: Space
  id: string
  /** As the loader received it. */
  key: unknown
  section: Section
}

/** Pages of the Redis keys of one cache's entries, or of all. A key may come twice, and a page may be empty. */
export async function* scanKeys({ store, prefix }: Runtime, cache: string): AsyncGenerator<string[]> {
  const all = cache === ALL_CACHES
  for await (const keys of pagesOf((cursor) => store.scan(all ? `${prefix}:` : `${prefix}:${cache}:`, cursor))) {
    yield keys.filter((key) => {
      const owner = parseRedisKey(prefix, key)?.cache
      return all ? owner !== undefined : owner === cache
    })
  }
}

/** What these Redis keys hold for the caches defined here, leaving out what is void or does not decode. */
export async function readLive(runtime: Runtime, redisKeys: readonly string[]): Promise<LiveEntry[]> {
  const reads = redisKeys.map(async (redisKey): Promise<LiveEntry | undefined> => {
    const { cache = '', id = '' } = parseRedisKey(runtime.prefix, redisKey) ?? {}
    const space = runtime.spaces.get(cache)
    const section = space?.liveIn((await runtime.entries.read(redisKey)).entry)
    if (space === undefined || section === undefined) return undefined
    if (section.storedAt + section.ttl + section.keep <= runtime.view.storeTime()) return undefined
    const key = space.contents.keyOf(id, section)
    return key === undefined ? undefined : { space, id, key, section }
  })
  return (await Promise.all(reads)).filter((entry) => entry !== undefined)
}

/** Pages of a cache's live entries. */
export async function* liveEntries({ runtime, name }: Space): AsyncGenerator<LiveEntry[]> {
  for await (const redisKeys of scanKeys(runtime, name)) yield readLive(runtime, redisKeys)
}

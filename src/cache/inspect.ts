import type { Space } from './space.ts'
import type { Inspection } from './types.ts'

/** What the two levels hold for a key, without loading. Where both do, it describes the one in L2. */
export async function inspect(space: Space, key: unknown): Promise<Inspection | undefined> {
  const { runtime, contents, entries, reader, switcher } = space
  runtime.checkOpen()
  const id = space.idOf(key)
  const { entry } = await entries.read(space.redisKey(id))
  const now = runtime.clock.now()
  const section = space.liveIn(entry)
  const stored = section && contents.unpack(id, section, now)
  const local = reader.held(key, id, now)
  const item = stored ?? local
  if (item === undefined) return undefined
  return {
    version: item.version!,
    age: Math.max(0, Math.round(runtime.view.storeTime(now) - item.storedAt)),
    ttl: Math.max(0, Math.floor(item.expiresAt - now)),
    size: stored ? Buffer.byteLength(contents.textOf(id, section)) : Buffer.byteLength(contents.encode(item.take())),
    tags: item.tags.map(([tag]) => tag),
    stale: now >= item.expiresAt,
    levels: { l1: local !== undefined, l2: stored !== undefined },
    previousVersion: switcher.previousIn(entry)?.version,
  }
}

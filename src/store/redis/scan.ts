import type { Page } from '../port.ts'
import type { Server } from './primary.ts'
import type { Topology } from './topology.ts'

/** Keys that one `SCAN` looks at. */
const SCAN_WORK = 1000

/** A walk's place: whether it is the repeat, the layout at its start, the shard, and the cursor on that shard. */
type Place = [repeat: boolean, layout: string, shard: number, cursor: string]

/** One step on one server. A cursor means nothing to another process, so under a new lineage the walk starts again. */
export async function step(
  server: Server,
  cursor: string,
  ask: (cursor: string) => Promise<[string, string[]]>,
): Promise<Page> {
  const [lineage, at = '0'] = cursor.split(':')
  const [next, keys] = await ask(at)
  if (at !== '0' && lineage !== server.lineage) return { keys, cursor: `${server.lineage}:0` }
  return { keys, cursor: next === '0' ? '' : `${server.lineage}:${next}` }
}

/** Walks the shards in turn, and once more if slots moved meanwhile, since keys may have moved behind the walk. */
export async function scan(topology: Topology, start: string, cursor: string): Promise<Page> {
  const { names, layout } = await topology.shards()
  const [repeat, began, shard, at] = cursor === '' ? [false, layout, 0, ''] : (JSON.parse(cursor) as Place)
  const pattern = `${start.replace(/[*?[\]\\]/g, '\\$&')}*`
  const page = await topology.atShard(names[shard] ?? names[0]!, (server) =>
    step(server, at, (from) => server.call('scan', [from, 'MATCH', pattern, 'COUNT', SCAN_WORK])),
  )

  let next: Place | undefined
  if (page.cursor !== '') next = [repeat, began, shard, page.cursor]
  else if (shard + 1 < names.length) next = [repeat, began, shard + 1, '']
  else if (began !== layout && !repeat) next = [true, layout, 0, '']
  return { keys: page.keys, cursor: next ? JSON.stringify(next) : '' }
}

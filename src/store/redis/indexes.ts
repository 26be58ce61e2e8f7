import type { Listing, Page } from '../port.ts'
import { BATCH_ITEMS, batchesOf } from './batches.ts'
import { isRefusal } from './link.ts'
import { LIST } from './lua/entries.ts'
import { step } from './scan.ts'
import type { Topology } from './topology.ts'

/** An index of another type lists nothing, until the next listing replaces it. */
function orIfForeign<Result>(result: Result): (error: unknown) => Result {
  return (error) => {
    if (isRefusal(error, 'WRONGTYPE')) return result
    throw error
  }
}

export async function list(topology: Topology, listings: readonly Listing[]): Promise<void> {
  const groups = topology.sharded ? [...Map.groupBy(listings, ({ index }) => index).values()] : [listings]
  const batches = groups.flatMap((group) => batchesOf(group, BATCH_ITEMS))
  await Promise.all(
    batches.map((batch) => {
      const byIndex = Map.groupBy(batch, ({ index }) => index)
      const args: (string | number)[] = []
      for (const own of byIndex.values()) {
        args.push(own.length)
        for (const { key, ttl } of own) args.push(key, ttl)
      }
      return topology.at(batch[0]!.index, (server) => server.run(LIST, [...byIndex.keys()], args))
    }),
  )
}

export function listed(topology: Topology, index: string, cursor: string): Promise<Page> {
  return topology
    .at(index, (server) => step(server, cursor, (at) => server.call('zscan', [index, at, 'COUNT', BATCH_ITEMS * 2])))
    .then((page) => ({ ...page, keys: page.keys.filter((_, at) => at % 2 === 0) }))
    .catch(orIfForeign<Page>({ keys: [], cursor: '' }))
}

export async function unlist(topology: Topology, index: string, keys: readonly string[]): Promise<void> {
  const remove = (batch: string[]) => topology.at(index, (server) => server.call('zrem', [index, ...batch]))
  await Promise.all(batchesOf(keys, BATCH_ITEMS).map(remove)).catch(orIfForeign(undefined))
}

import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, onTestFinished } from 'vitest'
import { createCache } from '../../src/index.ts'
import type { RedisTarget } from '../../src/store/redis/store.ts'
import { waitFor } from '../support/process.ts'
import { range, uniquePrefix } from './support.ts'

const CONCURRENCY = 4

/** A table of rows, each a revision number, and three instances that cache it: two with an L1 and one without. */
export async function openCatalogue(redis: RedisTarget, { size = 120, timeout = '10s' } = {}) {
  const prefix = uniquePrefix()
  const ids = range(size, (id) => id)
  const rows = ids.map(() => 1)
  const source = { loads: 0, mostAtOnce: 0 }

  const instances = [{}, {}, { l1: false }].map((own) => {
    const cache = createCache({ redis, prefix, timeout }).on('error', () => {})
    onTestFinished(async () => void (await cache.close()))
    let running = 0
    const products = cache.define({
      name: 'product',
      ttl: '1h',
      limit: { concurrency: CONCURRENCY },
      tags: (_, id: number) => [`group:${id % 3}`],
      async load(id: number) {
        const row = rows[id]
        source.loads++
        source.mostAtOnce = Math.max(source.mostAtOnce, ++running)
        await nextTurn()
        running--
        return row
      },
      ...own,
    })
    return { cache, products }
  })
  await Promise.all(instances.map(({ cache }) => cache.ready()))

  /** Every instance must give the current rows. Returns how many loads that took. */
  const expectCurrent = async () => {
    const before = source.loads
    for (const read of await Promise.all(instances.map(({ products }) => products.getMany(ids)))) {
      expect(read).toEqual(rows)
    }
    return source.loads - before
  }

  return {
    ...instances[0]!,
    prefix,
    ids,
    rows,
    source,
    instances,
    expectCurrent,
    change(changed: number[]) {
      for (const id of changed) rows[id]++
      return changed
    },
    /** Until every read is a hit again. No read on the way may be old, and the source must never be flooded. */
    async expectToHeal() {
      let fault: unknown
      const warm = () => expectCurrent().catch((error) => ((fault = error), 0))
      await waitFor(async () => (await warm()) === 0, { timeout: 45_000, interval: 100, what: 'the cache to warm' })
      expect(fault).toBeUndefined()
      expect(source.mostAtOnce).toBeLessThanOrEqual(CONCURRENCY)
    },
  }
}

export type Catalogue = Awaited<ReturnType<typeof openCatalogue>>

/** Changes every row and invalidates it: a third by tag, the rest by key. */
export async function invalidateEverything({ cache, products, ids, change }: Catalogue): Promise<void> {
  change(ids)
  await Promise.all([cache.invalidateTag('group:0'), products.invalidateMany(ids.filter((id) => id % 3 !== 0))])
}

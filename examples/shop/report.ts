// A computed value: rebuilt on a schedule or on request, while readers go on getting the current one.
import type { Cache } from 'cachefence'
import { Hono } from 'hono'
import type { Database } from './database.ts'
import type { Feature } from './feature.ts'

interface Line {
  category: string
  products: number
  cheapest: number
}

const LINES = `SELECT category, CAST(count(*) AS INTEGER) AS products, min(price) AS cheapest
  FROM products GROUP BY category ORDER BY category`

export async function report(cache: Cache, db: Database): Promise<Feature> {
  const reports = cache.define({
    name: 'shop:report',
    kind: 'computed',
    ttl: '2h',
    load: async (_name: string) => ({ builtAt: Temporal.Now.instant(), lines: await db.query<Line>(LINES) }),
  })
  await reports.warm(['prices'])

  // Runs once an hour for the whole fleet, not once on each instance.
  cache.schedule('price-report', '0 * * * *', () => reports.refresh('prices'))

  const routes = new Hono()
    .get('/report', async (c) => {
      const { value, version } = await reports.getEntry('prices')
      return c.json({ ...value, version })
    })
    .post('/report/refresh', async (c) => c.json(await reports.refresh('prices')))

  return {
    routes,
    tour: (origin) => [
      ['Read the report, which was built before these changes', `${origin}/report`],
      ['Rebuild it. No reader waits for that', `-X POST ${origin}/report/refresh`],
      ['Read the new report', `${origin}/report`],
    ],
  }
}

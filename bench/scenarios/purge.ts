import { setTimeout as sleep } from 'node:timers/promises'
import { ask } from '../../test/http/apps.ts'
import { startSite } from '../../test/http/site.ts'
import { isHit } from '../../test/support/varnish.ts'
import { millis, percentile, printTable, type Scenario } from '../harness/index.ts'

const FIRST_ID = 1000
const GIVE_UP_MS = 15_000

export default {
  about:
    'Varnish before two shop processes, with Redis and PostgreSQL. Each round changes one row with plain SQL, and ' +
    'asks Varnish for the page every millisecond until it shows the new price. The time runs from just before the ' +
    'UPDATE is sent, so it includes the commit, the change stream, the invalidation, the purge and the new page.',

  async run({ quick, wants }) {
    const rounds = quick ? 50 : 500
    await using site = await startSite()
    const page = (id: number) => ask(`${site.url}/pages/${id}`)
    const shows = async (id: number, price: string) => (await page(id)).body.includes(`>${price}<`)
    const until = async (id: number, price: string) => {
      const started = performance.now()
      while (!(await shows(id, price))) {
        if (performance.now() - started > GIVE_UP_MS) throw new Error(`Page ${id} never showed ${price}`)
        await sleep(1)
      }
    }

    // Each round has a page of its own, so that no repeat of an earlier purge does its work.
    const ids = `generate_series(${FIRST_ID}, ${FIRST_ID + 2 * rounds - 1}) AS id`
    await site.db.query(`INSERT INTO categories SELECT 'c' || id, 0 FROM ${ids}`)
    await site.db.query(`INSERT INTO products SELECT id, 'Thing', 'c' || id, 1000 FROM ${ids}`)
    await until(FIRST_ID + 2 * rounds - 1, '10.00')
    await sleep(11_000)

    const changes = {
      'A row of products (by key)': (id: number) => `UPDATE products SET price = 500 WHERE id = ${id}`,
      'A row of categories (by tag)': (id: number) => `UPDATE categories SET discount = 50 WHERE name = 'c${id}'`,
    }
    const rows = []
    let id = FIRST_ID
    for (const [label, statement] of Object.entries(changes)) {
      if (!wants(label)) continue
      const times: number[] = []
      for (let round = 0; round < rounds; round++, id++) {
        await page(id)
        if (!isHit((await page(id)).headers)) throw new Error(`Varnish did not keep page ${id}`)
        const started = performance.now()
        await site.db.query(statement(id))
        await until(id, '5.00')
        times.push(performance.now() - started)
      }
      rows.push([label, rounds, ...[0.5, 0.99, 1].map((share) => millis(percentile(times, share)))])
    }
    printTable('From the UPDATE to the new page at Varnish', ['Change', 'Rounds', 'p50', 'p99', 'Max'], rows)
  },
} satisfies Scenario

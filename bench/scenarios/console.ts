import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { Browser, Page } from 'playwright-core'
import { createAdmin } from '../../src/admin/index.ts'
import { createCache } from '../../src/index.ts'
import { launchBrowser } from '../../test/console/chromium.ts'
import { LOOPBACK } from '../../test/support/process.ts'
import { startRedis } from '../../test/support/redis.ts'
import { count, median, millis, printTable, type Scenario, startWorker } from '../harness/index.ts'

const TOKEN = crypto.randomUUID()

/** Fills a cache, and returns the link to its console. */
export async function serve(redis: string, keys: number): Promise<string> {
  const cache = createCache({ redis, prefix: 'console', timeout: '10s' })
  const loadMany = (ids: number[]) => new Map(ids.map((id) => [id, { id }]))
  await cache.define({ name: 'row', ttl: '1h', loadMany, parseKey: Number }).warm(Array(keys).keys())
  const admin = createAdmin(cache, { users: [{ name: 'bench', role: 'operator', token: TOKEN }] })
  const server = createServer(admin.listener).listen(0, LOOPBACK)
  await once(server, 'listening')
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/#token=${TOKEN}`
}

const go = (route: string) => `location.hash = '#/${route}'`
const press = (name: string) =>
  `[...document.querySelectorAll('button')].find((each) => each.innerText === '${name}').click()`
const has = (selector: string) => `document.querySelector('${selector}')`
const KEY_ROWS = has('[aria-label=Keys] td')

/** Scripts for the page: what the user does, and what is true once the result shows. */
const STEPS: [label: string, act: string, done: string][] = [
  ['Open a cache, to its first keys', go('cache?cache=row'), KEY_ROWS],
  [
    'The next page of keys',
    press('Next'),
    `${has('[aria-label=Keys] footer')}?.innerText.includes('Page 2') && ${KEY_ROWS}`,
  ],
  [
    'A filter that matches no key',
    `${has('[name=match]')}.value = 'none'; ${press('Filter')}`,
    has('[aria-label=Keys] .empty a'),
  ],
  ["Open a key's page", go('key?cache=row&key=7'), has('.value')],
  [
    'Refresh it',
    `shown = ${has('.facts code')}.innerText; ${press('Refresh')}`,
    `${has('.facts code')}.innerText !== shown`,
  ],
  ['Open the audit', go('audit'), has('[aria-label="Newest first"] td')],
  ['Open the overview', go(''), has('[aria-label=Caches] td')],
]

/** Timed inside the page, up to the frame that draws the result. */
function time(page: Page, act: string, done: string): Promise<number> {
  return page.evaluate(`(async () => {
    let shown;
    const started = performance.now();
    ${act};
    do await new Promise(requestAnimationFrame)
    while (!(${done}) && performance.now() - started < 20000)
    if (!(${done})) throw new Error('The result did not show: ' + document.querySelector('main').innerText)
    return performance.now() - started
  })()`)
}

async function measure(browser: Browser, keys: number, rounds: number): Promise<number[][]> {
  await using redis = await startRedis()
  await using worker = startWorker(import.meta.url)
  const link = await worker.call(serve, redis.url, keys)
  await using page = await browser.newPage()
  await page.goto(link)
  await page.getByRole('heading', { name: 'Overview' }).waitFor()
  const times = STEPS.map((): number[] => [])
  for (let round = 0; round < rounds; round++) {
    for (const [index, [, act, done]] of STEPS.entries()) times[index]!.push(await time(page, act, done))
  }
  return times
}

export default {
  about: 'The console in Chromium, on Redis: from a click until the frame that shows its result. A frame takes 17 ms.',

  async run({ quick }) {
    await using browser = await launchBrowser()
    const sizes = [1000, quick ? 100_000 : 1_000_000]
    const results: number[][][] = []
    for (const keys of sizes) results.push(await measure(browser, keys, quick ? 3 : 7))
    printTable(
      'The console in a browser',
      ['Step', ...sizes.flatMap((size) => [`p50 at ${count(size)} keys`, 'Slowest'])],
      STEPS.map(([label], index) => [
        label,
        ...results.flatMap((times) => [median(times[index]!), Math.max(...times[index]!)].map(millis)),
      ]),
    )
  },
} satisfies Scenario

import { expect, test } from 'vitest'
import { launchBrowser } from '../console/chromium.ts'
import { isHit } from '../support/varnish.ts'
import { ask } from './apps.ts'
import { startSite } from './site.ts'

test('a plain SQL UPDATE shows in the browser, while Varnish goes on serving the other pages', async () => {
  await using site = await startSite()
  await using browser = await launchBrowser()
  const tab = await browser.newPage()
  const session = await tab.context().newCDPSession(tab)
  await session.send('Network.enable')
  // What came over the wire. The page itself is told 200 for a 304.
  const wire = []
  session.on('Network.responseReceivedExtraInfo', ({ statusCode, headers }) => {
    wire.push({ status: statusCode, fromVarnish: isHit(new Headers(headers)) })
  })
  const visit = async (id) => {
    wire.length = 0
    await tab.goto('about:blank')
    await tab.goto(`${site.url}/pages/${id}`)
    await expect.poll(() => wire.length).toBe(1)
    return { price: await tab.textContent('#price'), ...wire[0] }
  }
  // Asks for the head only, so that the browser's next load is its first since the change.
  const purged = async (id, etag) => (await ask(`${site.url}/pages/${id}`, {}, 'HEAD')).headers.get('etag') !== etag
  const update = async (sql, id) => {
    const etag = (await ask(`${site.url}/pages/${id}`)).headers.get('etag')
    await site.db.query(sql)
    await expect.poll(() => purged(id, etag)).toBe(true)
  }

  for (const [id, price] of Object.entries({ 1: '40.00', 2: '25.00', 3: '30.00' })) {
    expect(await visit(id)).toEqual({ price, status: 200, fromVarnish: false })
    expect(await visit(id)).toEqual({ price, status: 304, fromVarnish: true })
  }

  await update('UPDATE products SET price = 3500 WHERE id = 1', 1)
  expect(await visit(1)).toMatchObject({ price: '35.00', status: 200 })
  expect(await visit(2)).toEqual({ price: '25.00', status: 304, fromVarnish: true })

  await update("UPDATE categories SET discount = 20 WHERE name = 'kitchen'", 2)
  expect(await visit(2)).toMatchObject({ price: '20.00', status: 200 })
  expect(await visit(1)).toMatchObject({ price: '28.00', status: 200 })
  expect(await visit(3)).toEqual({ price: '30.00', status: 304, fromVarnish: true })

  // Both shops are killed, so whichever followed the database and purged is gone when the change is made.
  for (const shop of site.shops) await shop.kill()
  await site.db.query('UPDATE products SET price = 1000 WHERE id = 2')
  await site.startShops()
  await expect.poll(async () => (await visit(2)).price).toBe('8.00')
  expect(await visit(3)).toEqual({ price: '30.00', status: 304, fromVarnish: true })
}, 180_000)

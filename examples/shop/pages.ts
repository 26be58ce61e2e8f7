// Pages that a CDN may keep. Nothing here purges: each page is purged by whatever invalidates the values that it read.
import type { Cache } from 'cachefence'
import { honoCache, startPurger, varnish } from 'cachefence/http'
import { Hono } from 'hono'
import { html } from 'hono/html'
import type { Feature } from './feature.ts'
import type { Catalog, Product } from './products.ts'

const { VARNISH_URL, CACHEFENCE_PURGE_SECRET } = process.env

function page({ name, price, discount }: Product) {
  return html`<!doctype html>
    <html lang="en">
      <title>${name}</title>
      <link rel="icon" href="data:," />
      <h1>${name}</h1>
      <p id="price">${((price * (100 - discount)) / 10_000).toFixed(2)}</p>
    </html>`
}

export function pages(cache: Cache, catalog: Catalog): Feature {
  if (VARNISH_URL) startPurger(cache, varnish({ url: VARNISH_URL, secret: CACHEFENCE_PURGE_SECRET }))

  const routes = new Hono().get('/pages/:id{[0-9]{1,9}}', honoCache(cache, { shared: '1h' }), async (c) => {
    const product = await catalog.get(Number(c.req.param('id')))
    return product ? c.html(page(product)) : c.text('There is no such product.', 404)
  })

  return {
    routes,
    tour: (origin) => [['Get a page, with the headers that let a CDN keep it and purge it', `-i ${origin}/pages/1`]],
  }
}

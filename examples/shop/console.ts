// The web console and the admin API behind it.
import { randomBytes } from 'node:crypto'
import type { Cache } from 'cachefence'
import { createAdmin } from 'cachefence/admin'
import { Hono } from 'hono'
import type { Feature } from './feature.ts'

const PATH = '/admin'

/** Without a token it makes one, which lasts until the shop stops. */
export function adminConsole(cache: Cache, given: string | undefined): Feature & { link(origin: string): string } {
  const token = given || randomBytes(18).toString('base64url')
  const admin = createAdmin(cache, { basePath: PATH, users: [{ name: 'shopkeeper', role: 'operator', token }] })
  return {
    routes: new Hono().all(`${PATH}/*`, (c) => admin.fetch(c.req.raw, c.env)),
    tour: () => [],
    // A browser never sends what follows the '#', so the token stays out of access logs.
    link: (origin) => `${origin}${PATH}/#token=${encodeURIComponent(token)}`,
  }
}

// Login sessions: checked at the speed of L1, and dead on every instance once a logout has answered.
import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto'
import { promisify } from 'node:util'
import type { Cache } from 'cachefence'
import { defineSessions } from 'cachefence/sessions'
import { Hono, type Context } from 'hono'
import { deleteCookie, getCookie, setCookie } from 'hono/cookie'
import type { Database } from './database.ts'
import type { Feature } from './feature.ts'
import { jsonBody, refuse, text } from './input.ts'

const COOKIE = 'session'
const DEMO = { name: 'demo', password: 'kettle-and-teapot' }

const hashOf = (password: string, salt: string) => promisify(scrypt)(password, salt, 32) as Promise<Buffer>
const newSecret = () => randomBytes(32).toString('base64')

/** A service takes these from its secret store. The shop makes them once, so that it starts with no settings. */
export async function secrets(db: Database): Promise<{ idSecret: string; keys: string[] }> {
  await db.query('INSERT INTO secrets VALUES (1, ?, ?) ON CONFLICT DO NOTHING', newSecret(), newSecret())
  const [row] = await db.query<{ ids: string; key: string }>('SELECT ids, key FROM secrets')
  return { idSecret: row!.ids, keys: [row!.key] }
}

export async function login(cache: Cache, db: Database): Promise<Feature> {
  const salt = newSecret()
  const hash = (await hashOf(DEMO.password, salt)).toString('hex')
  await db.query('INSERT INTO customers VALUES (?, ?, ?) ON CONFLICT DO NOTHING', DEMO.name, salt, hash)

  const sessions = defineSessions<{ device: string }, string>(cache, { name: 'auth:session', ttl: '7d', idle: '30m' })
  const credentials = jsonBody((body) => ({ name: text(body, 'name'), password: text(body, 'password') }))
  const sessionOf = async (c: Context) => (await sessions.get(getCookie(c, COOKIE))) ?? refuse(401, 'Log in first.')

  const routes = new Hono()
    .post('/login', credentials, async (c) => {
      const { name, password } = c.req.valid('json')
      const [row] = await db.query<{ salt: string; hash: string }>('SELECT * FROM customers WHERE name = ?', name)
      // An unknown name costs the same hash, so that the time does not tell which names exist.
      const typed = await hashOf(password, row?.salt ?? salt)
      if (!row || !timingSafeEqual(typed, Buffer.from(row.hash, 'hex'))) refuse(401, 'Wrong name or password.')
      const { token } = await sessions.create(name, { device: c.req.header('user-agent') ?? 'unknown' })
      setCookie(c, COOKIE, token, { httpOnly: true, sameSite: 'Lax', secure: c.req.url.startsWith('https:') })
      return c.json({ name })
    })
    .get('/account', async (c) => {
      const { id, userId } = await sessionOf(c)
      const devices = (await sessions.list(userId)).map((each) => ({ ...each.data, current: each.id === id }))
      return c.json({ name: userId, devices }, 200, { 'cache-control': 'private, no-store' })
    })
    .post('/logout', async (c) => {
      await sessions.revoke(deleteCookie(c, COOKIE))
      return c.json({ loggedOut: 'here' })
    })
    .post('/logout-everywhere', async (c) => {
      const { userId } = await sessionOf(c)
      await sessions.revokeAll(userId, { meta: { reason: 'log out everywhere' } })
      deleteCookie(c, COOKIE)
      return c.json({ loggedOut: 'everywhere' })
    })

  const logIn = (origin: string, device: string) =>
    `${origin}/login -A ${device} -c ${device}.cookies --json '${JSON.stringify(DEMO)}'`
  return {
    routes,
    tour: (origin) => [
      ['Log in on a laptop', logIn(origin, 'laptop')],
      ['Log in on a phone', logIn(origin, 'phone')],
      ['See both devices from the phone', `${origin}/account -b phone.cookies`],
      ['Log out everywhere from the laptop', `-X POST ${origin}/logout-everywhere -b laptop.cookies`],
      ['The phone is logged out too', `${origin}/account -b phone.cookies`],
    ],
  }
}

import { once } from 'node:events'
import fastifyCookie from '@fastify/cookie'
import fastifySession from '@fastify/session'
import express from 'express'
import expressSession from 'express-session'
import Fastify from 'fastify'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { afterAll, describe, expect, test } from 'vitest'
import { defineSessions } from '../../src/sessions/index.ts'
import { ExpressSessionStore } from '../../src/sessions/stores/express.ts'
import { FastifySessionStore } from '../../src/sessions/stores/fastify.ts'
import { Gate } from '../support/gate.ts'
import { LOOPBACK } from '../support/process.ts'
import { startRedis } from '../support/redis.ts'
import { connect } from './support.ts'

const SECRET = 'a secret of at least thirty-two characters'
const userId = (session) => session.userId
const redis = await startRedis()
afterAll(() => redis.kill())

const call = (request, method) => promisify(request.session[method]).call(request.session)

/** Each app has one route, which runs the test's handler. */
const apps = {
  async 'express-session'(sessions, cookie, handle) {
    const store = new ExpressSessionStore(sessions, { userId })
    const server = express()
      .use(expressSession({ store, secret: SECRET, resave: false, saveUninitialized: false, rolling: true, cookie }))
      .get('/:handler', async (request, response) =>
        response.json(await handle(request, store.idOf(request.sessionID))),
      )
      .use((error, _request, response, _next) => response.status(500).json({ result: error.name }))
      .listen(0, LOOPBACK)
    await once(server, 'listening')
    return server
  },
  async '@fastify/session'(sessions, cookie, handle) {
    const store = new FastifySessionStore(sessions, { userId })
    const app = Fastify()
      .register(fastifyCookie)
      .register(fastifySession, {
        store,
        secret: SECRET,
        saveUninitialized: false,
        cookie: { ...cookie, secure: false },
      })
      .setErrorHandler((error, _request, reply) => reply.code(500).send({ result: error.name }))
      .get('/:handler', (request) => handle(request, store.idOf(request.session.sessionStoreId)))
    await app.listen({ host: LOOPBACK, port: 0 })
    return app.server
  },
}

let names = 0

async function startSite(start, cookie = { maxAge: 3_600_000 }) {
  const stack = new AsyncDisposableStack()
  const handlers = []
  const handle = async (request, id) => ({ result: await handlers[request.params.handler](request, id) })
  const name = `site${++names}`
  const instance = async () => {
    const cache = stack.use(await connect(redis.url))
    const sessions = defineSessions(cache, { name, ttl: '1d' })
    return { cache, sessions, port: stack.use(await start(sessions, cookie, handle)).address().port }
  }
  const [a, b] = [await instance(), await instance()]

  /** It keeps its cookie whatever the site says later, as one who stole it would. */
  function browser(cookie = '') {
    const visit = async ({ port }, handler) => {
      const response = await fetch(`http://${LOOPBACK}:${port}/${handlers.push(handler) - 1}`, { headers: { cookie } })
      const given = response.headers.getSetCookie()[0]?.split(';')[0]
      if (given?.length > 30) cookie = given
      return (await response.json()).result
    }
    return {
      visit,
      copy: () => browser(cookie),
      user: (instance) => visit(instance, ({ session }) => session.userId),
      logIn: (user) => visit(a, (request) => call(request, 'regenerate').then(() => (request.session.userId = user))),
    }
  }
  return { a, b, browser, [Symbol.asyncDispose]: () => stack.disposeAsync() }
}

describe.each(Object.entries(apps))('%s', (middleware, start) => {
  test('a visitor gets a cart, logs in, and logs out, on any instance', async () => {
    await using site = await startSite(start)
    const ada = site.browser()
    await ada.visit(site.a, ({ session }) => (session.cart = ['kettle']))
    await ada.visit(site.b, ({ session }) => session.cart.push('teapot'))
    expect(await ada.visit(site.a, ({ session }) => session.cart)).toEqual(['kettle', 'teapot'])
    const beforeLogin = ada.copy()
    await ada.logIn(7)
    expect([await ada.user(site.b), await beforeLogin.user(site.b)]).toEqual([7, undefined])
    const thief = ada.copy()
    await ada.visit(site.a, (request) => call(request, 'destroy'))
    expect(await thief.user(site.b)).toBeUndefined()
  })

  test('list and revokeAll know its sessions, also after a login without regenerate', async () => {
    await using site = await startSite(start)
    const [laptop, phone, other] = [site.browser(), site.browser(), site.browser()]
    await Promise.all([laptop.logIn(7), other.logIn(7)])
    await phone.visit(site.a, ({ session }) => (session.cart = []))
    await phone.visit(site.a, ({ session }) => (session.userId = 7))
    await other.visit(site.a, ({ session }) => (session.userId = 8))
    expect([await phone.user(site.b), (await site.b.sessions.list(7)).length]).toEqual([7, 2])
    await laptop.visit(site.a, (_, id) => site.a.sessions.revokeAll(7, { except: id }))
    expect(await Promise.all([laptop, phone, other].map((each) => each.user(site.b)))).toEqual([7, undefined, 8])
  })

  const endings = {
    destroy: (site, ada) => ada.visit(site.a, (request) => call(request, 'destroy')),
    regenerate: (site, ada) => ada.visit(site.a, (request) => call(request, 'regenerate')),
    revokeAll: (site) => site.a.sessions.revokeAll(7),
    "revoke with the middleware's own id": (site, ada) =>
      ada.visit(site.a, ({ session }) => site.a.sessions.revoke(session.sessionStoreId ?? session.id)),
    'blanking the user': (site, ada) => ada.visit(site.a, ({ session }) => void (session.userId = '')),
    'clearing the user': (site, ada) => ada.visit(site.a, ({ session }) => delete session.userId),
  }

  test.each(Object.entries(endings))('a slow request does not save back a login ended by %s', async (_, end) => {
    await using site = await startSite(start)
    const ada = site.browser()
    await ada.logIn(7)
    const [slowTab, thief, gate] = [ada.copy(), ada.copy(), new Gate()]
    const slow = slowTab.visit(site.b, async ({ session }) => (session.note = await gate.pass('late')))
    await gate.reached()
    await end(site, ada)
    gate.open()
    expect(await slow).toBe('late')
    for (const each of [thief, slowTab]) expect([undefined, '']).toContain(await each.user(site.a))
    expect(await site.a.sessions.list(7)).toEqual([])
  })

  test('a new session that was saved early is not saved back either', async () => {
    await using site = await startSite(start)
    await site.browser().visit(site.a, async (request) => {
      request.session.userId = 7
      await call(request, 'save')
      await site.b.sessions.revokeAll(7)
      request.session.note = 'late'
    })
    expect(await site.a.sessions.list(7)).toEqual([])
  })

  test('requests that change nothing write nothing', async () => {
    await using site = await startSite(start)
    const ada = site.browser()
    await ada.logIn(7)
    const stored = async () => redis.client.mget((await redis.client.keys(`app:~*:site${names}:*`)).toSorted())
    const before = await stored()
    for (let request = 0; request < 20; request++) expect(await ada.user(site.b)).toBe(7)
    expect(await stored()).toEqual(before)
  })

  test(`the cookie's maxAge holds on the server, and ${middleware} can renew it`, async () => {
    await using site = await startSite(start, { maxAge: 2000 })
    const [busy, idle] = [site.browser(), site.browser()]
    await Promise.all([idle.logIn(7), busy.logIn(8)])
    for (const until = Date.now() + 2100; Date.now() < until; await sleep(50)) expect(await busy.user(site.b)).toBe(8)
    expect(await idle.user(site.b)).toBeUndefined()
  })

  test('a check that fails is an error, not a logged-out visitor', async () => {
    await using site = await startSite(start)
    const ada = site.browser()
    await ada.logIn(7)
    await site.b.cache.close()
    expect(await ada.user(site.b)).toBe('ClosedError')
  })
})

test("a copy of what the Express store's get gave does not save a revoked session back", async () => {
  await using cache = await connect(redis.url)
  const sessions = defineSessions(cache, { name: 'copies', ttl: '1d' })
  const store = new ExpressSessionStore(sessions, { userId })
  const [get, set] = [store.get, store.set].map((method) => promisify(method).bind(store))
  await set('šid', { cookie: {}, userId: 7 })
  await set('šid', { ...(await get('šid')), note: 'early' })
  const read = await get('šid')
  expect([JSON.stringify(read), await get('aid')]).toEqual(['{"cookie":{},"userId":7,"note":"early"}', null])
  await sessions.revokeAll(7)
  await set('šid', { ...read, note: 'late' })
  expect(await get('šid')).toBeNull()
})

test('a store needs sessions, and to know whose they are', async () => {
  await using cache = await connect(redis.url)
  const sessions = defineSessions(cache, { name: 'refusals', ttl: '1d' })
  for (const Store of [ExpressSessionStore, FastifySessionStore]) {
    expect(() => new Store(sessions)).toThrow('needs userId')
    expect(() => new Store(cache, { userId })).toThrow('defineSessions')
  }
})

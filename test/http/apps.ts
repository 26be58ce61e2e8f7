// The same application in each framework, on a real socket.
import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { getRequestListener } from '@hono/node-server'
import { expressCache, fastifyCache, honoCache, httpCache } from 'cachefence/http'
import express from 'express'
import Fastify from 'fastify'
import { Hono } from 'hono'
import { LOOPBACK } from '../support/process.ts'

/** `body` is text, or an async iterable of text. */
type Page = { status?: number; headers?: Record<string, string>; body: string | AsyncIterable<string> }
type Render = (path: string, header: (name: string) => string | undefined) => Page | Promise<Page>

const bytesOf = (body) => Readable.from(body).map((chunk) => Buffer.from(chunk))
const webBody = (body) => (typeof body === 'string' ? body : ReadableStream.from(bytesOf(body)))
const TEXT = { 'content-type': 'text/plain' }

const LISTENERS = {
  fetch(cache, options, render) {
    const handler = httpCache(cache, options, async ({ url, headers }) => {
      const page = await render(new URL(url).pathname, (name) => headers.get(name) ?? undefined)
      return new Response(webBody(page.body), { status: page.status ?? 200, headers: { ...TEXT, ...page.headers } })
    })
    return getRequestListener(handler, { overrideGlobalObjects: false })
  },
  hono(cache, options, render) {
    const app = new Hono().use(honoCache(cache, options)).all('*', async (c) => {
      const page = await render(c.req.path, (name) => c.req.header(name))
      return c.body(webBody(page.body), page.status ?? 200, { ...TEXT, ...page.headers })
    })
    return getRequestListener(app.onError((_error, c) => c.text('failed', 500)).fetch)
  },
  express(cache, options, render) {
    const app = express().set('env', 'test')
    return app.use(expressCache(cache, options), async (req, res) => {
      const page = await render(req.path, (name) => req.get(name))
      res.status(page.status ?? 200).set({ ...TEXT, ...page.headers })
      if (typeof page.body === 'string') res.send(page.body)
      else bytesOf(page.body).pipe(res)
    })
  },
  async fastify(cache, options, render) {
    const app = Fastify().addHook('onRequest', fastifyCache(cache, options))
    app.all('*', async (req, reply) => {
      const page = await render(req.url, (name) => req.headers[name])
      reply.code(page.status ?? 200).headers({ ...TEXT, ...page.headers })
      return typeof page.body === 'string' ? page.body : bytesOf(page.body)
    })
    await app.ready()
    return app.routing
  },
}

export const FRAMEWORKS = Object.keys(LISTENERS)

/** Resolves once the head is there. Unlike `fetch`, it adds no header of its own. */
export async function open(url: string, headers = {}, method = 'GET') {
  const [res] = await once(request(url, { method, headers, agent: false }).end(), 'response')
  const all = Object.entries(res.headersDistinct).flatMap(([name, values]) => values.map((value) => [name, value]))
  return { status: res.statusCode, headers: new Headers(all), stream: res }
}

export async function ask(url: string, headers = {}, method = 'GET') {
  const response = await open(url, headers, method)
  return { ...response, body: await text(response.stream) }
}

export async function serve(listener) {
  const server = createServer(listener).listen(0, LOOPBACK)
  await once(server, 'listening')
  const url = `http://${LOOPBACK}:${server.address().port}`
  return {
    url,
    get: (path, headers?, method?) => ask(url + path, headers, method),
    async [Symbol.asyncDispose]() {
      server.closeAllConnections()
      await server[Symbol.asyncDispose]()
    },
  }
}

export async function startApp(framework: string, cache, options, render: Render) {
  return serve(await LISTENERS[framework](cache, options, render))
}

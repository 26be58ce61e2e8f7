import type { IncomingMessage, ServerResponse } from 'node:http'
import { getRequestListener } from '@hono/node-server'

export type Listener = (request: IncomingMessage, response: ServerResponse) => void

/** What `@hono/node-server` passes beside the request. */
export interface NodeEnv {
  incoming?: IncomingMessage & { originalUrl?: string; body?: unknown; rawBody?: Buffer }
}

/** The little that is used of Fastify, so that its types are not needed. */
interface FastifyLike {
  prefix: string
  removeAllContentTypeParsers(): unknown
  addContentTypeParser(type: string, parser: (request: any, body: any, done: (error: null) => void) => void): unknown
  all(path: string, handler: (request: any, reply: any) => void): unknown
}

export type FastifyPlugin = (fastify: FastifyLike) => Promise<void>

export function listenerOf(fetch: (request: Request, env: NodeEnv) => Promise<Response>): Listener {
  const listener = getRequestListener((request, env) => fetch(request, env as NodeEnv), {
    overrideGlobalObjects: false,
  })
  return (request: NonNullable<NodeEnv['incoming']>, response) => {
    // `express.json()` or the like has used up the stream.
    if (request.readableEnded && request.body !== undefined) {
      const { body } = request
      request.rawBody ??= Buffer.isBuffer(body)
        ? body
        : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body))
    }
    void listener(request, response)
  }
}

/** Fastify's hooks run as usual, and the body is left for the handler to read. */
export function pluginOf(listener: Listener): FastifyPlugin {
  return async (fastify) => {
    fastify.removeAllContentTypeParsers()
    fastify.addContentTypeParser('*', (_request, _body, done) => done(null))
    const depth = fastify.prefix.split('/').filter(Boolean).length
    const prefix = new RegExp(`^(?:/[^/?]*){${depth}}/?`)
    const handler = (
      { raw }: { raw: NonNullable<NodeEnv['incoming']> },
      reply: { raw: ServerResponse; hijack(): void },
    ) => {
      reply.hijack()
      raw.originalUrl ??= raw.url
      raw.url = raw.url!.replace(prefix, '/')
      listener(raw, reply.raw)
    }
    fastify.all('/', handler)
    fastify.all('/*', handler)
  }
}

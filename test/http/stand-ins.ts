// Local stand-ins for the purge APIs of Fastly and Cloudflare, written from the providers' API documentation. Each
// also keeps responses by their keys, as the provider's cache would.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { LOOPBACK } from '../support/process.ts'

export const TOKEN = 'token-for-the-stand-in'
export const SERVICE_ID = 'SU1Z0isxPaozGVKXdv0eY'
export const ZONE_ID = '023e105f4ecef8ad9ca31a8372d0c353'
const LONGEST_KEY = 1024
const LONGEST_HEADER = 16_384

/** A status, a body and headers. `'reset'` drops the connection, and `'hang'` never answers. */
type Answer = [status: number, body: unknown, headers?: Record<string, string>] | 'reset' | 'hang'

async function startStandIn(keysOf, decide) {
  const pages = new Map()
  const standIn = {
    api: '',
    /** The keys of each purge that was accepted. */
    purges: [] as string[][],
    /** The status of each answer. */
    statuses: [] as (number | string)[],
    /** Answers to give next, whatever is asked. */
    faults: [] as Answer[],
    keep: (path, response) => void pages.set(path, keysOf(response.headers)),
    holds: (path) => pages.has(path),
    async [Symbol.asyncDispose]() {
      server.closeAllConnections()
      await server[Symbol.asyncDispose]()
    },
  }
  const accept = (keys) => {
    standIn.purges.push(keys)
    for (const [path, held] of pages) if (keys.some((key) => held.includes(key))) pages.delete(path)
  }
  const answer = async (req, res) => {
    const body = await text(req)
    const outcome = standIn.faults.shift() ?? decide(req, body, accept)
    standIn.statuses.push(typeof outcome === 'string' ? outcome : outcome[0])
    if (outcome === 'reset') req.socket.destroy()
    else if (outcome !== 'hang') {
      res
        .writeHead(outcome[0], outcome[2])
        .end(typeof outcome[1] === 'string' ? outcome[1] : JSON.stringify(outcome[1]))
    }
  }
  const server = createServer((req, res) => void answer(req, res)).listen(0, LOOPBACK)
  await once(server, 'listening')
  standIn.api = `http://${LOOPBACK}:${server.address().port}`
  return standIn
}

/** `perWindow` keys may be purged in each window of `windowMs`. The real figures are 100,000 and an hour. */
export function startFastly({ perWindow = 100_000, windowMs = 3_600_000 } = {}) {
  let [used, resetAt] = [0, 0]
  const keysOf = (headers) => headers.get('surrogate-key').slice(0, LONGEST_HEADER).split(' ')
  return startStandIn(keysOf, (req, body, accept) => {
    if (req.headers['fastly-key'] !== TOKEN) return [401, { msg: 'Provided credentials are missing or invalid' }]
    if (req.method !== 'POST' || req.url !== `/service/${SERVICE_ID}/purge`) {
      return [404, { msg: 'Record not found', detail: 'Cannot find service' }]
    }
    const keys = req.headers['surrogate-key']?.split(' ') ?? JSON.parse(body).surrogate_keys
    if (!keys?.length || keys.length > 256 || keys.some((key) => key.length > LONGEST_KEY || key.includes(' '))) {
      return [400, { msg: 'Bad request', detail: 'From 1 to 256 surrogate keys can be purged at once' }]
    }
    if (Date.now() >= resetAt) [used, resetAt] = [0, Date.now() + windowMs]
    if (used + keys.length > perWindow) {
      const reset = String(Math.ceil(resetAt / 1000))
      return [429, { msg: 'Too many requests' }, { 'Fastly-RateLimit-Remaining': '0', 'Fastly-RateLimit-Reset': reset }]
    }
    used += keys.length
    accept(keys)
    return [200, Object.fromEntries(keys.map((key, at) => [key, `purge-${at}`]))]
  })
}

/** Requests draw on a bucket of tokens. The defaults are those of the Pro plan. */
export function startCloudflare({ bucket = 25, perSecond = 5 } = {}) {
  let [tokens, filledAt] = [bucket, performance.now()]
  const failure = (code, message) => ({ success: false, errors: [{ code, message }], messages: [], result: null })
  const keysOf = (headers) => headers.get('cache-tag').slice(0, LONGEST_HEADER).toLowerCase().split(/ *, */)
  return startStandIn(keysOf, (req, body, accept) => {
    if (req.headers.authorization !== `Bearer ${TOKEN}`) return [401, failure(10_000, 'Authentication error')]
    if (req.method !== 'POST' || req.url !== `/client/v4/zones/${ZONE_ID}/purge_cache`) {
      return [404, failure(7003, 'Could not route to the zone')]
    }
    const tags = req.headers['content-type'] === 'application/json' ? JSON.parse(body).tags : undefined
    if (!tags?.length || tags.length > 100 || tags.some((tag) => tag.length > LONGEST_KEY || !/^[!-~]+$/.test(tag))) {
      return [400, failure(1012, 'From 1 to 100 tags can be purged at once')]
    }
    tokens = Math.min(bucket, tokens + ((performance.now() - filledAt) * perSecond) / 1000)
    filledAt = performance.now()
    if (tokens < 1) return [429, failure(1134, 'Unable to purge, rate limit reached')]
    tokens--
    accept(tags.map((tag) => tag.toLowerCase()))
    return [200, { success: true, errors: [], messages: [], result: { id: ZONE_ID } }]
  })
}

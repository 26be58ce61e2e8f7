import { once } from 'node:events'
import { Agent, createServer, get } from 'node:http'
import type { AddressInfo } from 'node:net'
import { getRequestListener } from '@hono/node-server'
import { createCache } from '../../src/index.ts'
import { expressCache, fastifyCache, honoCache } from '../../src/http/index.ts'
import express from 'express'
import Fastify from 'fastify'
import { Hono } from 'hono'
import { etag } from 'hono/etag'
import { LOOPBACK } from '../../test/support/process.ts'
import { drive, interleave, millis, printTable, type Scenario, startWorker } from '../harness/index.ts'

const MODES = ['none', 'private', 'shared', 'etag'] as const
type Mode = (typeof MODES)[number]
const SIZES = { '1 read, 450 B': 1, '100 reads, 45 KB': 100, '2,000 reads, 900 KB': 2000 }

/** Serves `/<mode>/<reads>`, and gives the port. */
export async function serve(framework: string): Promise<number> {
  const cache = createCache()
  const rows = cache.define({
    name: 'row',
    ttl: '1h',
    load: (_id: number) => 'x'.repeat(450),
    tags: (_, id) => [`t${id % 10}`],
  })
  const render = async (reads: string) => (await rows.getMany(Array(Number(reads)).keys())).join('')
  const options = (mode: Mode) => ({ shared: mode === 'shared' && '1h' })
  const cached = (mode: Mode) => mode === 'private' || mode === 'shared'

  const hono = new Hono()
  const fastify = Fastify()
  const plain = express().set('etag', false)
  for (const mode of MODES) {
    const path = `/${mode}/:reads`
    if (mode !== 'none') hono.use(path, cached(mode) ? honoCache(cache, options(mode)) : etag())
    hono.get(path, async (c) => c.text(await render(c.req.param('reads')!)))
    fastify.get(path, { onRequest: cached(mode) ? [fastifyCache(cache, options(mode))] : [] }, (req) =>
      render(req.params.reads),
    )
    const app = mode === 'etag' ? express().set('etag', 'weak') : plain
    app.get(path, cached(mode) ? [expressCache(cache, options(mode))] : [], async (req, res) =>
      res.send(await render(req.params.reads)),
    )
    if (app !== plain) plain.use(app)
  }
  await fastify.ready()
  const listener = { Hono: getRequestListener(hono.fetch), Express: plain, Fastify: fastify.routing }[framework]
  const server = createServer((req, res) => void listener(req, res))
    .listen(0, LOOPBACK)
    .unref()
  await once(server, 'listening')
  return (server.address() as AddressInfo).port
}

export function cpuMs(): number {
  const { user, system } = process.cpuUsage()
  return (user + system) / 1000
}

export default {
  about:
    "The server's CPU time for one GET over loopback, with 16 clients. The handler reads rows of 450 bytes from L1. " +
    'The last column is the same without cachefence but with the ETag that the framework itself offers.',

  async run({ quick, wants }) {
    const table = []
    for (const framework of ['Hono', 'Express', 'Fastify']) {
      await using worker = startWorker(import.meta.url)
      const port = await worker.call(serve, framework)
      const agent = new Agent({ keepAlive: true })
      const ask = async (path: string) => {
        const [res] = await once(get({ host: LOOPBACK, port, path, agent }), 'response')
        if (res.statusCode !== 200) throw new Error(`${path} answered ${res.statusCode}`)
        await once(res.resume(), 'end')
      }
      for (const [size, reads] of Object.entries(SIZES)) {
        if (!wants(`${framework}, ${size}`)) continue
        const modes = MODES.filter((mode) => mode !== 'etag' || framework !== 'Fastify')
        const results = await interleave(modes, quick ? 1 : 3, async (mode) => {
          const before = await worker.call(cpuMs)
          const { operations } = await drive(() => ask(`/${mode}/${reads}`), {
            ms: reads === 1 ? 500 : 150,
            callers: 16,
          })
          return { cpu: ((await worker.call(cpuMs)) - before) / operations }
        })
        table.push([`${framework}, ${size}`, ...MODES.map((_, at) => millis(results[at]?.cpu))])
      }
      agent.destroy()
    }
    printTable(
      'CPU per request (lower is better)',
      ['Request', 'No middleware', 'Private', 'Shared', "Framework's ETag"],
      table,
    )
  },
} satisfies Scenario

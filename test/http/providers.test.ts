import { createServer } from 'node:http'
import { once } from 'node:events'
import { hostname } from 'node:os'
import { describe, expect, test } from 'vitest'
import { InputError } from '../../src/base/errors.ts'
import { cloudflare } from '../../src/http/purge/cloudflare.ts'
import { PurgeError } from '../../src/http/purge/edge.ts'
import { fastly } from '../../src/http/purge/fastly.ts'
import { varnish } from '../../src/http/purge/varnish.ts'
import { freePort, LOOPBACK } from '../support/process.ts'
import { isHit, startVarnish } from '../support/varnish.ts'
import { SERVICE_ID, startCloudflare, startFastly, TOKEN, ZONE_ID } from './stand-ins.ts'

const { signal } = new AbortController()
const keys = (count) => Array.from({ length: count }, (_, at) => at.toString(16).padStart(10, '0'))
const failureOf = (promise) => promise.then(() => expect.unreachable('The purge was taken for done')).catch((e) => e)

describe.each([
  ['Fastly', startFastly, (api, token = TOKEN) => fastly({ serviceId: SERVICE_ID, token, api })],
  ['Cloudflare', startCloudflare, (api, token = TOKEN) => cloudflare({ zoneId: ZONE_ID, token, api })],
])('%s', (_, start, edgeOf) => {
  test('maxKeys is exactly what the API takes', async () => {
    await using standIn = await start()
    const edge = edgeOf(standIn.api)
    await edge.purge(keys(edge.maxKeys), signal)
    expect(standIn.purges).toEqual([keys(edge.maxKeys)])
    await expect(edge.purge(keys(edge.maxKeys + 1), signal)).rejects.toThrow(/status 400.*can be purged at once/)
  })

  test('a wrong token is named by the status, and never shown', async () => {
    await using standIn = await start()
    const edge = edgeOf(standIn.api, 'hunter2')
    await expect(edge.purge(keys(1), signal)).rejects.toThrow('status 401')
    standIn.faults.push([403, { msg: 'hunter2 is revoked', errors: [{ message: 'hunter2 is revoked' }] }])
    expect((await failureOf(edge.purge(keys(1), signal))).message).toMatch(/ … is revoked|"… is revoked/)
  })

  test.each([
    ['an error page', [502, '<html>Bad gateway</html>']],
    ['a page that is not the API', [200, '<html>Sign in</html>']],
    ['a refusal under status 200', [200, { success: false, errors: [{ code: 1134 }] }]],
    ['a JSON null', [200, 'null']],
    ['a dropped connection', 'reset'],
  ])('%s is no purge', async (_what, fault) => {
    await using standIn = await start()
    standIn.faults.push(fault)
    expect(await failureOf(edgeOf(standIn.api).purge(keys(1), signal))).toBeInstanceOf(PurgeError)
  })

  test('a redirect does not take the token elsewhere', async () => {
    await using standIn = await start()
    await using elsewhere = await start()
    standIn.faults.push([307, '', { location: elsewhere.api }])
    await expect(edgeOf(standIn.api).purge(keys(1), signal)).rejects.toThrow('status 307')
    expect(elsewhere.statuses).toEqual([])
  })

  test("Retry-After counts in seconds, or from the provider's own date", async () => {
    await using standIn = await start()
    const dated = { date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:00:09 GMT' }
    standIn.faults.push([429, {}, { 'retry-after': '7' }], [429, {}, dated], [429, {}, { 'retry-after': 'soon' }])
    for (const wait of [7000, 9000, undefined]) {
      expect((await failureOf(edgeOf(standIn.api).purge(keys(1), signal))).retryAfter).toBe(wait)
    }
  })

  test('a request that hangs ends with its signal', async () => {
    await using standIn = await start()
    standIn.faults.push('hang')
    const controller = new AbortController()
    const failure = failureOf(edgeOf(standIn.api).purge(keys(1), controller.signal))
    await expect.poll(() => standIn.statuses).toEqual(['hang'])
    controller.abort()
    expect(await failure).toBeInstanceOf(PurgeError)
  })
})

test("Fastly's rate limit tells when its window ends", async () => {
  await using standIn = await startFastly({ perWindow: 1 })
  const edge = fastly({ serviceId: SERVICE_ID, token: TOKEN, api: standIn.api })
  expect((await failureOf(edge.purge(keys(2), signal))).retryAfter).toBeCloseTo(3_600_000, -5)
})

test.each([
  [() => varnish(), 'url of varnish must be an http or https URL'],
  [() => varnish({ url: 'localhost:6081', secret: 's' }), "such as 'http://10.0.0.5:6081'"],
  [() => varnish({ url: 'http://ada:hunter2@127.0.0.1', secret: 's' }), 'without a user or password'],
  [() => varnish({ url: 'http://127.0.0.1', secret: undefined }), 'secret of varnish is missing'],
  [() => fastly({ serviceId: '../user', token: 't' }), 'serviceId of fastly must be letters and digits'],
  [() => fastly({ serviceId: 'a', token: 'hunter2\r\nx: y' }), 'token of fastly must be printable ASCII'],
  [() => cloudflare({ zoneID: 'a', token: 't' }), "Did you mean 'zoneId'?"],
])('bad options are refused: %#', (make, message) => {
  expect(make).toThrow(InputError)
  expect(make).toThrow(message)
  expect(make).not.toThrow('hunter2')
})

describe('Varnish', () => {
  async function startOrigin() {
    const server = createServer((req, res) => {
      res.writeHead(200, { 'cache-control': 'public, s-maxage=60', 'surrogate-key': `all ${req.url.slice(1)}` }).end()
    }).listen(0, LOOPBACK)
    await once(server, 'listening')
    return Object.assign(server, { url: `http://${LOOPBACK}:${server.address().port}` })
  }

  test('purges by key, maxKeys at once, for the holder of the secret alone', async () => {
    await using origin = await startOrigin()
    await using server = await startVarnish([origin.url])
    const edge = varnish({ url: server.url, secret: `${server.secret}\n` })
    const batch = keys(edge.maxKeys)
    const hits = () => Promise.all([batch.at(-1), 'other'].map((path) => fetch(`${server.url}/${path}`)))
    const [first] = await hits()
    expect(Object.fromEntries(first.headers)).toMatchObject({ 'cache-control': 'public, s-maxage=0' })
    expect([...first.headers.keys()].filter((name) => /key/.test(name))).toEqual([])

    await expect(varnish({ url: server.url, secret: 'wrong' }).purge(['all'], signal)).rejects.toThrow('status 403')
    await edge.purge(batch, signal)
    expect((await hits()).map((response) => isHit(response.headers))).toEqual([false, true])
  })

  test('without a secret of its own it takes no purge', async () => {
    await using origin = await startOrigin()
    await using server = await startVarnish([origin.url], { secret: false })
    for (const secret of ['', 'guess']) {
      const headers = { 'cachefence-secret': secret, 'surrogate-key': 'all' }
      expect((await fetch(server.url, { method: 'PURGE', headers })).status).toBe(403)
    }
  })

  test('a 200 from a server without the VCL is no purge', async () => {
    await using origin = await startOrigin()
    const purge = varnish({ url: origin.url, secret: 's' }).purge(['all'], signal)
    await expect(purge).rejects.toThrow('includes cachefence.vcl')
  })

  test('a server that is down is named, and one on loopback is named by its machine', async () => {
    const edge = varnish({ url: `http://${LOOPBACK}:${await freePort()}`, secret: 's' })
    expect(edge.name).toContain(hostname())
    await expect(edge.purge(['all'], signal)).rejects.toThrow(/did not reach Varnish at .*ECONNREFUSED/)
  })
})

import { createServer } from 'node:http'
import { join } from 'node:path'
import { afterAll, beforeEach, describe, expect, test } from 'vitest'
import { freePort, tempDir } from '../../test/support/process.ts'
import { startRedis } from '../../test/support/redis.ts'
import { startShop } from '../../test/support/shop.ts'
import { listen } from './listen.ts'

const redis = await startRedis()
beforeEach(() => redis.client.flushall())
afterAll(() => redis.kill())

describe.each([
  ['the embedded store', {}],
  ['Redis', { REDIS_URL: redis.url }],
])('on %s', (store, env) => {
  test('the printed requests do what they say', async () => {
    await using shop = await startShop(env)
    const body = async (says) => (await shop.follow(says)).body
    expect(shop.output()).toContain(`on ${store}`)

    expect(await body('Read a product')).toMatchObject({ price: 4000, source: expect.stringMatching(/l1|l2/) })
    expect(await body('Change its price')).toEqual({ id: 1, price: 3500 })
    expect(await body('Read it again')).toMatchObject({ price: 3500, source: 'load' })
    await expect.poll(() => body('And again')).toMatchObject({ price: 3500, source: 'l1' })

    await expect.poll(() => shop.follow('Ask for an id')).toMatchObject({ status: 404, body: { source: 'filter' } })
    expect(await body('Add that product')).toMatchObject({ id: 4 })
    expect(await body('Read the new product')).toMatchObject({ name: 'Rake' })

    expect(await body('Read another')).toMatchObject({ discount: 0 })
    expect(await body('Discount a whole')).toEqual({ name: 'kitchen', discount: 20 })
    expect(await body('Read another')).toMatchObject({ discount: 20 })

    const before = await body('Read the report')
    expect(before.lines[0]).toEqual({ category: 'garden', products: expect.any(Number), cheapest: expect.any(Number) })
    const { version } = await body('Rebuild it')
    expect(version).toBeGreaterThan(before.version)
    expect((await body('Read the new report')).lines[0]).toEqual({ category: 'garden', products: 2, cheapest: 1800 })

    await shop.stop('SIGINT')
    expect(await shop.exited).toBe(0)
    expect(shop.output()).not.toMatch(/warning/i)
  })

  test('no printed request fails on the server, in the printed order', async () => {
    await using shop = await startShop(env)
    for (const { says, command } of shop.tour) expect((await shop.run(command)).status, says).toBeLessThan(500)
  })
})

test('a change made on one shop shows on another', async () => {
  const env = { REDIS_URL: redis.url, SQLITE_FILE: join(tempDir(), 'shop.db') }
  await using a = await startShop(env)
  await using b = await startShop(env)
  await expect.poll(async () => (await b.follow('Read a product')).body).toMatchObject({ price: 4000, source: 'l1' })
  await a.follow('Change its price')
  expect((await b.follow('Read it again')).body.price).toBe(3500)
})

test('bad input is refused with its cause, and changes nothing', async () => {
  await using shop = await startShop()
  const send = (method, path, json) => shop.run(`curl -X ${method} ${shop.origin}${path} --json '${json}'`)
  const refusal = (status, cause) => ({ status, body: { error: expect.stringContaining(cause) } })

  for (const json of ['{"price":-1}', '{"price":"12"}', '{"price":1.5}', '{}', 'null']) {
    expect(await send('PATCH', '/products/1', json)).toEqual(refusal(400, 'price must be a whole number'))
  }
  expect((await send('PATCH', '/products/1', '{')).status).toBe(400)
  expect(await send('PATCH', '/products/99', '{"price":1}')).toEqual(refusal(404, 'no product 99'))
  expect(await send('PUT', '/products/1', '{"name":"A","category":"x","price":1}')).toEqual(refusal(400, 'no category'))
  expect(await send('PATCH', '/categories/toys', '{"discount":1}')).toEqual(refusal(404, 'no category'))
  expect((await shop.follow('Read a product')).body).toMatchObject({ name: 'Kettle', price: 4000 })
})

test('PORT is obeyed, and the default port gives way to a free one', async () => {
  const port = await freePort()
  await using chosen = createServer()
  await using first = createServer()
  await using second = createServer()
  expect(await listen(chosen, String(port))).toBe(`http://127.0.0.1:${port}`)
  expect(await listen(first, undefined)).not.toBe(await listen(second, undefined))
  await expect(listen(createServer(), 'http')).rejects.toThrow('PORT must be a number')
})

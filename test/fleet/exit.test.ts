import { describe, expect, test } from 'vitest'
import { freePort, FROM_SOURCE, spawnServer } from '../support/process.ts'
import { CHILD_ENV } from './fleet.ts'
import { ownRedis } from './local.ts'

/** Less than any default timeout that could be what lets the process go. */
const PROMPTLY_MS = 1800

/** Runs a script to its natural end. Gives what it printed, and checks that it did not linger after its last line. */
async function runScript(redis, body) {
  const source = `
    import { createCache } from 'cachefence'
    const cache = createCache({ redis: ${JSON.stringify(redis)}, prefix: 'script' })
    const rows = cache.define({ name: 'row', ttl: '1h', load: async (key) => 'row ' + key, tags: () => ['tag'] })
    ${body}
    const done = performance.now()
    process.on('exit', () => console.log('lingered', Math.round(performance.now() - done)))`
  await using script = spawnServer(process.execPath, [FROM_SOURCE, '--input-type=module', '-e', source], {
    cwd: import.meta.dirname,
    env: CHILD_ENV,
  })
  expect(await script.exited, script.output()).toBe(0)
  expect(Number(/^lingered (\d+)$/m.exec(script.output())[1])).toBeLessThan(PROMPTLY_MS)
  return script.output()
}

const REACHABLE = {
  'the embedded store': async () => false,
  Redis: async () => (await ownRedis()).url,
}

const UNREACHABLE = {
  'a Redis that is absent': async () => `redis://:hunter2@127.0.0.1:${await freePort()}`,
  'a Redis that never answers': async () => {
    const redis = await ownRedis({ config: { requirepass: 'hunter2' } })
    redis.pause()
    return redis.url
  },
}

describe.each(Object.entries({ ...REACHABLE, ...UNREACHABLE }))('with %s', (_, start) => {
  test('a script that only awaits one get prints the answer and exits', async () => {
    expect(await runScript(await start(), 'console.log(await rows.get(1))')).toContain('row 1\n')
  })

  test('close() can be called twice, and later calls are refused', async () => {
    const body = `await rows.get(1)
      await Promise.all([cache.close(), cache.close()])
      await cache.close()
      console.log(await rows.get(1).catch((error) => error.name))`
    expect(await runScript(await start(), body)).toContain('ClosedError\n')
  })
})

test.each(Object.entries(REACHABLE))('with %s, a script lives until its changes are confirmed', async (_, start) => {
  const body = `await rows.get(1)
    await rows.invalidate(1)
    await cache.invalidateTag('tag')
    await rows.write(1, async () => {})
    await rows.refresh(1)
    console.log('confirmed')`
  expect(await runScript(await start(), body)).toMatch(/^confirmed\n/)
})

test.each(Object.entries(UNREACHABLE))('with %s, close() reports what is undelivered', async (_, start) => {
  const body = `await rows.getMany([1, 2, 3])
    console.log(await rows.invalidate(7).catch((error) => error.name))
    console.log(JSON.stringify(await cache.close()))`
  const output = await runScript(await start(), body)
  expect(output).toContain('NotConfirmedError\n')
  expect(output).toContain('"keys":[{"cache":"row","key":7}]')
  expect(output).not.toContain('hunter2')
})

test.each(Object.entries(UNREACHABLE))('with %s and no listener, there is one clear warning', async (_, start) => {
  const output = await runScript(await start(), 'for (let key = 0; key < 50; key++) await rows.get(key)')
  expect(output.match(/Warning: .*/g)).toEqual([expect.stringMatching(/Redis.*127\.0\.0\.1:\d+/)])
})

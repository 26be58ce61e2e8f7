import { join } from 'node:path'
import { expect, test } from 'vitest'
import { spawnServer } from '../support/process.ts'
import { ownRedis } from './local.ts'

/** Half a million keys and 50,000 tags pass between the two samples, so this is a leak of two bytes for each key. */
const SLACK_BYTES = 1_000_000

test(
  'Redis and the heap level off while a million keys and 100,000 tags come and go',
  { timeout: 600_000 },
  async () => {
    const redis = await ownRedis()
    await using churn = spawnServer(process.execPath, ['--expose-gc', join(import.meta.dirname, 'churn.ts'), redis.url])
    expect(await churn.exited, churn.output()).toBe(0)

    const [half, end] = JSON.parse(churn.output())
    expect(end.heap, churn.output()).toBeLessThan(half.heap + SLACK_BYTES)
    expect(end.redis, churn.output()).toBeLessThan(half.redis + SLACK_BYTES)
    // Of the 50,000 keys that carried the lasting tag in the second half.
    expect(end.indexed, churn.output()).toBeLessThan(25_000)
  },
)

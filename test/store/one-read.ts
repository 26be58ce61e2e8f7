// Reads twice, far enough apart for a new probe, and ends without closing the store.
import { setTimeout as sleep } from 'node:timers/promises'
import { redisStore } from '../../src/store/redis/store.ts'

const [target, timeout] = process.argv.slice(2)
const store = redisStore(JSON.parse(target!), { timeout: Number(timeout) })('script', { up() {}, down() {} })
store.subscribe('news', () => {})
try {
  await store.read(['key'], true)
  await sleep(300)
  await store.read(['key'], true)
  console.log('answered')
} catch (error) {
  console.log((error as Error).name)
}

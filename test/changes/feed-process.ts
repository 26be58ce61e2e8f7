// Runs one feed until it is killed. Prints each state, and each clear with its reason.
import { createCache } from 'cachefence'

const { redis, prefix, module, start, options } = JSON.parse(process.argv[2]!)
const cache = createCache({ redis, prefix })
cache.on('error', () => {})
cache.on('feed', (event) => console.log(event.state))
cache.on('change', (event) => event.action === 'clear' && console.log(`cleared: ${event.meta?.reason}`))
await (await import(module))[start](cache, options)

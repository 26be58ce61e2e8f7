/** Reads, changes and reads again, on the Redis of the first argument or on the embedded store. */
module.exports = async function use({ createCache, InputError }) {
  await using cache = createCache({ redis: process.argv[2] ?? false, prefix: `use${process.pid}`, timeout: '10s' })
  let loads = 0
  const users = cache.define({ name: 'user', ttl: '1m', load: (id) => ({ id, load: ++loads, at: new Date(0) }) })
  await cache.ready()
  const reads = [await users.get(1), await users.get(1)]
  await users.invalidate(1)
  reads.push(await users.get(1))
  const refused = await users.get(undefined).catch((error) => error instanceof InputError)
  console.log(JSON.stringify({ loads: reads.map(({ load }) => load), date: reads[1].at instanceof Date, refused }))
}

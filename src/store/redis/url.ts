import type { RedisOptions } from 'ioredis'
import { InputError } from '../../base/errors.ts'

export const URL_EXAMPLE = `'redis://127.0.0.1:6379'`

/** No part of the URL is quoted: when it is malformed, any part may be the password. */
function refusal(fault: string): InputError {
  return new InputError(
    `The Redis URL ${fault}. Write it as ${URL_EXAMPLE} or 'rediss://user:password@host:6380/2', ` +
      'with the user and the password passed through encodeURIComponent.',
  )
}

export function checkPort(given: unknown): number {
  const port = typeof given === 'string' ? Number(given) : given
  if (typeof port === 'number' && Number.isInteger(port) && port >= 1 && port <= 65_535) return port
  throw new InputError('A Redis port must be a whole number from 1 to 65535, such as 6379.')
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part)
  } catch {
    throw refusal(`has a '%' that starts no escape`)
  }
}

/** Reads `redis[s]://[user][:password]@host[:port][/db][?db=…&family=…]`. What it leaves out is left out. */
export function parseUrl(text: string): RedisOptions & { host: string } {
  if (!/^rediss?:\/\//i.test(text.trim())) throw refusal('does not begin with redis:// or rediss://')
  const url = URL.parse(text.trim())
  if (url === null) throw refusal('has a malformed host or port')
  if (url.hostname === '') throw refusal('has no host')
  if (url.hostname.includes(',')) throw refusal('has several hosts, which belong in { cluster } or { sentinels }')
  if (url.hash !== '') throw refusal(`has a '#'`)

  const { db = url.pathname.slice(1), family, ...unknown } = Object.fromEntries(url.searchParams)
  if (Object.keys(unknown).length > 0) throw refusal('has a parameter other than db and family')
  if (!/^\d*$/.test(db)) throw refusal('has a database that is not a number')
  if (family !== undefined && !/^[046]$/.test(family)) throw refusal('has a family other than 0, 4 or 6')
  return {
    host: url.hostname.replace(/^\[(.*)]$/, '$1'),
    ...(url.port !== '' && { port: checkPort(url.port) }),
    ...(url.username !== '' && { username: decode(url.username) }),
    ...(url.password !== '' && { password: decode(url.password) }),
    ...(db !== '' && { db: Number(db) }),
    ...(family !== undefined && { family: Number(family) }),
    ...(url.protocol === 'rediss:' && { tls: {} }),
  }
}

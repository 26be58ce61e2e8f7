import { Redis } from 'ioredis'
import { expect, test } from 'vitest'
import { InputError } from '../../base/errors.ts'
import { redisStore } from './store.ts'
import { clientOptions, planOf } from './target.ts'

test.each([
  ['redis://cache', { host: 'cache', port: 6379 }],
  [' REDIS://cache:7000/3\r\n', { host: 'cache', port: 7000, db: 3 }],
  ['redis://:p%40ss@[::1]/?db=2&family=6', { host: '::1', port: 6379, password: 'p@ss', db: 2, family: 6 }],
  ['rediss://ada:pw@cache', { host: 'cache', port: 6379, username: 'ada', password: 'pw', tls: {} }],
  [
    { url: 'rediss://cache', tls: { ca: 'pem' } },
    { host: 'cache', port: 6379, tls: { ca: 'pem' } },
  ],
  [
    { host: 'cache', port: '7000', db: '1', password: undefined, maxRetriesPerRequest: null, commandTimeout: 1 },
    { host: 'cache', port: 7000, db: 1 },
  ],
])('reads %j', (target, options) => {
  expect(planOf(target)).toEqual({ kind: 'standalone', options, seeds: [] })
})

test('keeps the credentials of sentinels and of data servers apart', () => {
  const sentinels = ['redis://a', { host: 'b', port: 5000 }]
  const { seeds, options } = planOf({ sentinels, name: 'main', password: 'data', sentinelPassword: 'own', db: 2 })
  expect(seeds).toEqual([
    { host: 'a', port: 26_379, db: 0, password: 'own' },
    { host: 'b', port: 5000, db: 0, password: 'own' },
  ])
  expect(options).toMatchObject({ password: 'data', db: 2 })
})

test('uses the credentials in the URLs of a Cluster for all its nodes', () => {
  expect(planOf({ cluster: ['rediss://ada:pw@a', 'redis://b'] }).options).toMatchObject({ password: 'pw', tls: {} })
})

test('names the host to a TLS server, unless it is an address or the user chose a name', () => {
  const tlsOf = (target) => clientOptions(planOf(target).options).tls
  expect(tlsOf('rediss://cache')).toEqual({ servername: 'cache' })
  expect(tlsOf('rediss://127.0.0.1')).toEqual({})
  expect(tlsOf({ host: 'cache', tls: { servername: 'other' } })).toEqual({ servername: 'other' })
})

test.each([
  ['', 'is empty'],
  [undefined, 'not undefined'],
  [6379, 'not a number'],
  [['redis://:hunter2@a'], 'not an array'],
  [new Redis({ lazyConnect: true, password: 'hunter2' }), 'connections of its own'],
  ['cache:6379', 'does not begin with redis://'],
  ['http://:hunter2@cache', 'does not begin with redis://'],
  ['redis://', 'has no host'],
  ['redis://:hunter2@cache:port', 'malformed host or port'],
  ['redis://ada:hunter2/x@cache', 'malformed host or port'],
  ['redis://ada:12#hunter2@cache', "has a '#'"],
  ['redis://ada:12/hunter2@cache', 'not a number'],
  ['redis://:hunter2%@cache', 'starts no escape'],
  ['redis://cache?password=hunter2', 'a parameter other than'],
  ['redis://a,b', 'several hosts'],
  [{}, 'names no server'],
  [{ host: undefined, port: 6379 }, 'environment variable unset'],
  [{ url: undefined }, 'environment variable unset'],
  [{ host: 'redis://:hunter2@cache' }, 'must be a host name'],
  [{ host: 'a', port: Number.NaN }, 'from 1 to 65535'],
  [{ host: 'a', db: -1 }, 'whole number'],
  [{ host: 'a', password: 1234 }, 'must be a string'],
  [{ host: 'a', pasword: 'hunter2' }, "Did you mean 'password'"],
  [{ host: 'a', keyPrefix: 'shop:' }, "prefix: 'shop'"],
  [{ sentinels: ['redis://a'] }, 'redis.name'],
  [{ sentinels: [], name: 'main' }, 'one or more servers'],
  [{ cluster: 'redis://:hunter2@a' }, 'one or more servers'],
  [{ cluster: [undefined] }, 'a URL or { host, port }'],
  [{ cluster: ['redis://a/1'] }, 'only database 0'],
  [{ cluster: ['redis://a'], sentinels: ['redis://a'] }, 'only one of'],
])('refuses bad target %#, with the cause and without the password', (target, cause) => {
  const open = () => redisStore(target, { timeout: 500 })
  expect(open).toThrow(InputError)
  expect(open).toThrow(cause)
  expect(open).not.toThrow('hunter2')
})

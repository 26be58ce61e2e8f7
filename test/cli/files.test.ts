import { afterEach, describe, expect, test, vi } from 'vitest'
import { readKeys } from '../../src/cli/key-file.ts'
import { batches } from '../../src/cli/keys.ts'
import { readRelayConfig } from '../../src/cli/relay-config.ts'
import { file } from './run.ts'

describe('a key file', () => {
  const read = (content, { name = 'keys.txt', keyJson = false } = {}) => readKeys(file(name, content), { keyJson })

  test.for(['7\nZoë b\n', '\uFEFF7\r\nZoë b', '7\rZoë b\r', '\n\n  7\t\n \nZoë b \n\n', '"7"\n"Zoë b"\n'])(
    '%j reads as a clean one',
    async (content) => {
      expect(await read(content)).toEqual(['7', 'Zoë b'])
    },
  )

  test('from a spreadsheet may have empty cells', async () => {
    expect(await read('7;;\n;;\n""\n"a,b",\n', { name: 'keys.csv' })).toEqual(['7', 'a,b'])
  })

  test('as JSON keeps large integers exact', async () => {
    expect(await read('9007199254740993\n{"org":[7,"a"]}', { keyJson: true })).toEqual([
      '9007199254740993',
      { org: [7, 'a'] },
    ])
  })

  test.for([
    [Buffer.from('\uFEFF7\n', 'utf16le'), {}, /not UTF-8/],
    [Buffer.from('7\n', 'utf16le'), {}, /not UTF-8/],
    [Buffer.from('Zoë\n', 'latin1'), {}, /not UTF-8/],
    ['1\n2\tKettle', {}, /Line 2 .*several columns/],
    ['1;Kettle', { name: 'KEYS.CSV' }, /Line 1 .*several columns/],
    ['1\n12.0', {}, /Line 2 .*spreadsheet/],
    ['1.23457E+15', {}, /spreadsheet/],
    ['7\n"1,234"', { name: 'keys.csv' }, /Line 2 .*spreadsheet/],
    ['[1, 2, 3]', {}, /--key-json/],
    ['\nid\n1\n2', {}, /Line 2 .*'id' looks like a header/],
    ['# exported today\nada', {}, /Line 1 .*comment/],
    ['1\n\nada', { keyJson: true }, /Line 3 .*not JSON/],
    ['\n \n', {}, /There is no key/],
    ['null', { keyJson: true }, /Line 1 .*null/],
    ['x'.repeat(70_000), {}, /64 KB/],
  ])('is refused with its cause: %#', async ([content, options, message]) => {
    await expect(read(content, options)).rejects.toThrow(message)
  })

  test('is sent in parts that fit a request, however long its keys are', () => {
    const keys = [...Array(12_000).keys(), ...Array.from({ length: 100 }, () => 'é'.repeat(30_000))]
    const parts = [...batches(keys)]
    expect(parts.flat()).toEqual(keys)
    for (const part of parts) expect(part.length <= 10_000 && Buffer.byteLength(JSON.stringify(part)) < 1e6).toBe(true)
  })
})

describe("a relay's file", () => {
  const read = (content) => readRelayConfig(file('relay.yaml', content))
  const START = 'redis: redis://:hunter2@cache\nprefix: shop\n'
  afterEach(() => vi.unstubAllEnvs())

  test('is YAML or JSON, however it was saved, and takes secrets from the environment as they are', async () => {
    vi.stubEnv('SECRET', 'a"b: #$&')
    const feed = { source: 'mysql', url: 'x${SECRET}' }
    const json = JSON.stringify({ redis: 'redis://:hunter2@cache', prefix: 'shop', feeds: [feed] }, null, '\t')
    const yaml = `${START}feeds: # one\n- source: MySQL\n  url: x\${SECRET}`
    for (const text of [json, yaml, `\uFEFF${yaml.replaceAll('\n', '\r\n')}`]) {
      expect(await read(text)).toEqual({
        cache: { redis: 'redis://:hunter2@cache', prefix: 'shop' },
        feeds: [{ source: 'mysql', options: { url: 'xa"b: #$&' } }],
      })
    }
  })

  test.for([
    ['', /redis is missing/],
    ['redis: false', /redis is missing/],
    ['redis: redis://cache', /prefix/],
    ['redis: ${NOT_SET_ANYWHERE}', /NOT_SET_ANYWHERE is not set/],
    ['{"redis": "redis://:hunter2@cache" "prefix": "shop"}', /Line 1, column \d+/],
    ['redis: *hunter2', /alias/],
    [`${START}prefix: other`, /Line 3.*duplicate key/],
    [`${START}feed: []`, /Did you mean 'feeds'/],
    [`${START}feeds: []`, /one or more/],
    [`${START}feeds: [{ source: oracle }]`, /postgres, mysql/],
    [`${START}feeds: [{ source: mysql }, { source: mysql }]`, /Two feeds are named 'mysql'/],
  ])('%j is refused with its cause, and without its password', async ([content, message]) => {
    const error = await read(content).catch((thrown) => thrown)
    expect(error.message).toMatch(message)
    expect(error.message).not.toContain('hunter2')
  })
})

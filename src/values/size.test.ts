import { expect, test } from 'vitest'
import { parseSize } from './size.ts'

test.each([
  [512, 512],
  ['512b', 512],
  ['100kb', 102_400],
  [' 64 MB ', 64 * 2 ** 20],
  ['64MiB', 64 * 2 ** 20],
  ['1.5gb', 1.5 * 2 ** 30],
])('%s is %d bytes', (size, bytes) => {
  expect(parseSize(size, 'maxBytes')).toBe(bytes)
})

test.each([0, -1, 1.5, NaN, Infinity, '', '64', '0mb', '0.1b', '-1kb', 'big', '9999999999gb', null, undefined])(
  '%s is refused, with an example',
  (size) => {
    expect(() => parseSize(size, 'maxBytes')).toThrow(/^maxBytes must be a size.*'64mb'/)
  },
)

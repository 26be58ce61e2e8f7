import { InputError } from '../base/errors.ts'
import { show } from './options.ts'

/** A number of bytes, or a number with its unit: `'512b'`, `'100kb'`, `'64mb'`, `'1.5gb'`. A `kb` is 1,024 bytes. */
export type Size = string | number

const BYTES_PER_UNIT: Record<string, number> = { '': 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30 }
const SIZE = /^\s*(\d+(?:\.\d+)?) ?(?:([kmg])i?)?b\s*$/

/** Whole bytes, at least 1. `what` names the option. */
export function parseSize(value: unknown, what: string): number {
  const match = typeof value === 'string' ? SIZE.exec(value.toLowerCase()) : null
  const bytes = match ? Math.floor(Number(match[1]) * BYTES_PER_UNIT[match[2] ?? '']!) : value
  if (typeof bytes === 'number' && Number.isSafeInteger(bytes) && bytes > 0) return bytes
  throw new InputError(
    `${what} must be a size above zero, such as '100kb', '64mb', '1gb' or a whole number of bytes, not ${show(value)}.`,
  )
}

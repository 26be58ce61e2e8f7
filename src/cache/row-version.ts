import { InputError } from '../base/errors.ts'
import { kindOf } from '../values/options.ts'
import { NONE } from './entry.ts'
import type { Records } from './records.ts'

const DIGITS = /^-?\d{1,40}$/
/** How long `minRowVersion` is remembered: longer than a replica that is still in use should lag. */
const FLOOR_MS = 300_000

/** A row version as an entry holds it. */
export function formatRowVersion(version: unknown, what: string): string {
  const value = version instanceof Date ? version.getTime() : version
  if (typeof value === 'bigint' || Number.isFinite(value) || (typeof value === 'string' && DIGITS.test(value))) {
    return String(value)
  }
  throw new InputError(`${what} must be a number, a bigint, a Date or a string of digits, not ${kindOf(version)}.`)
}

/** False unless both are known. */
export function isLower(version: string, than: string): boolean {
  return version !== NONE && than !== NONE && numeric(version) < numeric(than)
}

function numeric(version: string): number | bigint {
  return DIGITS.test(version) ? BigInt(version) : Number(version)
}

export async function readFloor(records: Records, cache: string, id: string): Promise<string> {
  return (await records.read<string>(`floor:${cache}:${id}`)) ?? NONE
}

export async function raiseFloor(records: Records, cache: string, id: string, floor: string): Promise<void> {
  await records.update<string>(`floor:${cache}:${id}`, FLOOR_MS, (now = NONE) => (isLower(floor, now) ? now : floor))
}

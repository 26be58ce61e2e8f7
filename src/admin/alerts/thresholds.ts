import { InputError } from '../../base/errors.ts'
import { parseDuration, type Duration } from '../../values/duration.ts'
import { checkInteger, checkOptions, checkShare, show } from '../../values/options.ts'
import { parseSize, type Size } from '../../values/size.ts'

/** When the alerts fire. A figure "a minute" is over the whole fleet. */
export interface ThresholdOptions {
  /** How many times its usual level a figure must reach to be abnormal. Default 3. */
  factor?: number
  /** `key-growth`: the least growth. Default 10,000. */
  keyGrowth?: number
  /** `value-growth`: the least mean size. Default `'4kb'`. */
  valueSize?: Size
  /** `mass-invalidation`: keys and tags a minute. Default 10,000. */
  invalidations?: number
  /** `mass-revocation`: revocations a minute. Default 100. */
  revocations?: number
  /** `expiry-rate`: expired keys a minute. Default 10,000. */
  expiries?: number
  /** `eviction-rate`: evicted keys a minute. Default 100. */
  evictions?: number
  /** `hit-rate-drop`: how far the hit rate must fall. Default 0.2. */
  hitRateDrop?: number
  /** `instance-slow`: a stall of the event loop. Default `'1s'`. */
  stall?: Duration
  /** `feed-lag`. Default `'10s'`. */
  feedLag?: Duration
}

export type Thresholds = Record<keyof ThresholdOptions, number>

const amount = (value: unknown, what: string): number => checkInteger(value, what, 1)

function factor(value: unknown, what: string): number {
  if (typeof value === 'number' && value > 1 && value < Infinity) return value
  throw new InputError(`${what} must be a number above 1, such as 3, not ${show(value)}.`)
}

const SETTINGS = {
  factor: [factor, 3],
  keyGrowth: [amount, 10_000],
  valueSize: [parseSize, '4kb'],
  invalidations: [amount, 10_000],
  revocations: [amount, 100],
  expiries: [amount, 10_000],
  evictions: [amount, 100],
  hitRateDrop: [checkShare, 0.2],
  stall: [parseDuration, '1s'],
  feedLag: [parseDuration, '10s'],
} as const satisfies Record<keyof Thresholds, unknown>

export function parseThresholds(options: ThresholdOptions = {}): Thresholds {
  checkOptions(options, Object.keys(SETTINGS), 'alerts.thresholds')
  const entries = Object.entries(SETTINGS).map(([name, [parse, standard]]) => {
    return [name, parse(options[name as keyof Thresholds] ?? standard, `alerts.thresholds.${name}`)]
  })
  return Object.fromEntries(entries) as Thresholds
}

export { drive, type Measurement, pace, retainedBytes, sharedNow, timed } from './measure.ts'
export { redisUsage, withRedisCost } from './redis-cost.ts'
export { bytes, count, millis, printTable, ratio } from './report.ts'
export { interleave, median, medians, percentile } from './rounds.ts'
export { startWorker, type Worker } from './worker.ts'

export interface Settings {
  /** `--quick`: fewer and shorter rounds, and smaller sizes. */
  quick: boolean
  /** `--only TEXT`: whether the row with this label is to be measured. */
  wants: (row: string) => boolean
}

/** The default export of each file in scenarios/. */
export interface Scenario {
  /** What is measured and how. Printed above the tables. */
  about: string
  /** Leaves it out of a run that names no scenario. */
  byNameOnly?: boolean
  run(settings: Settings): Promise<void>
}

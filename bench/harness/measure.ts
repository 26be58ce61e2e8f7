import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { percentile } from './rounds.ts'

/** Times are milliseconds. */
export interface Measurement {
  operations: number
  perSecond: number
  p50: number
  p99: number
  max: number
}

/** Gets the number of the call, from 0. */
type Operation = (index: number) => unknown

/** Calls that never wait for input would starve timers and sockets, as no server does. */
const LONGEST_TURN_MS = 50

function summarize(operations: number, elapsed: number, latencies: number[]): Measurement {
  const [p50, p99, max] = [0.5, 0.99, 1].map((share) => percentile(latencies, share)) as [number, number, number]
  return { operations, perSecond: (operations / elapsed) * 1000, p50, p99, max }
}

export interface DriveOptions {
  /** Stops after this long, or after `operations`, whichever comes first. */
  ms?: number
  operations?: number
  callers?: number
  /** Times one call in this many. Raise it for calls that cost little more than reading the clock. */
  timeEvery?: number
}

/** As fast as it goes: each caller awaits one call, then makes the next. */
export async function drive(
  operation: Operation,
  { ms = Infinity, operations = Infinity, callers = 1, timeEvery = 1 }: DriveOptions,
): Promise<Measurement> {
  const latencies: number[] = []
  const started = performance.now()
  let lastTurn = started
  let next = 0
  using _turns = setInterval(() => (lastTurn = performance.now()), LONGEST_TURN_MS / 5)

  async function caller(): Promise<void> {
    while (next < operations) {
      const before = performance.now()
      await operation(next++)
      const after = performance.now()
      latencies.push(after - before)
      if (after - started >= ms) return
      if (after - lastTurn > LONGEST_TURN_MS) await nextTurn()
      for (let untimed = 1; untimed < timeEvery && next < operations; untimed++) await operation(next++)
    }
  }

  await Promise.all(Array.from({ length: callers }, caller))
  return summarize(next, performance.now() - started, latencies)
}

export interface PaceOptions {
  perSecond: number
  /** Stops after this long, or once `signal` is aborted. */
  ms?: number
  signal?: AbortSignal
}

/** At a fixed rate, as traffic arrives: a slow call does not hold back the next. */
export async function pace(operation: Operation, options: PaceOptions): Promise<Measurement> {
  const { perSecond, ms = Infinity, signal } = options
  const total = (ms * perSecond) / 1000
  const latencies: number[] = []
  const errors: unknown[] = []
  const started = performance.now()
  let next = 0

  while (next < total && !signal?.aborted && errors.length === 0) {
    const due = Math.min(total, ((performance.now() - started) * perSecond) / 1000)
    while (next < due) {
      timed(() => operation(next++)).then(
        (latency) => latencies.push(latency),
        (error: unknown) => errors.push(error),
      )
    }
    await sleep(1)
  }
  while (latencies.length + errors.length < next) await sleep(1)
  if (errors.length > 0) throw errors[0]
  return summarize(next, performance.now() - started, latencies)
}

/** The milliseconds that `task` takes. */
export async function timed(task: () => unknown): Promise<number> {
  const started = performance.now()
  await task()
  return performance.now() - started
}

/** Milliseconds on a monotonic clock that all processes of this machine share. */
export function sharedNow(): number {
  return Number(process.hrtime.bigint()) / 1e6
}

/** The heap and the memory outside it that survive a collection. Works in a worker. */
export function retainedBytes(): number {
  globalThis.gc!()
  // Memory outside the heap is released by the collection after the one that found it dead.
  globalThis.gc!()
  const { heapUsed, external } = process.memoryUsage()
  return heapUsed + external
}

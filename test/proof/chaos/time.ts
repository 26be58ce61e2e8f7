/** The machine's monotonic clock, which all processes share, in milliseconds. */
export const machineTime = (): number => Number(process.hrtime.bigint() / 100n) / 10_000

/** A delay this long, in an event loop or in Redis, is recorded as a fault: the machine is too busy to promise P3. */
export const STALL_MS = 150

/** The clock of a history that began at `origin`. It never gives the same time twice. */
export function historyClock(origin: number): () => number {
  let last = 0
  return () => {
    let now
    do now = machineTime() - origin
    while (now <= last)
    return (last = now)
  }
}

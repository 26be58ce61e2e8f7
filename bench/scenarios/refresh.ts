import { mkdirSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { startRedis } from '../../test/support/redis.ts'
import { type Contender, type ContenderName, openContender, PEERS } from '../contenders/index.ts'
import { makeRow } from '../harness/data.ts'
import { millis, pace, percentile, printTable, type Scenario, sharedNow, startWorker } from '../harness/index.ts'
import { drawTimeline } from '../harness/timeline-chart.ts'

const PROCESSES = 4
const READS_PER_SECOND = 5000
const LOAD_MS = 200
/** Times are milliseconds from the moment at which the row changes and the call is made. */
const WINDOW = { from: -150, to: 600, step: 10 }
const WARM_UP_MS = 500
const PICTURE = new URL('../../docs/images/refresh.svg', import.meta.url)

const ACTIONS = { invalidate: 'Delete the key', refresh: 'Load, then replace the value' }
type Action = keyof typeof ACTIONS

interface Read {
  at: number
  ms: number
  old: boolean
}

let contender: Contender
let changeAt = Infinity
let loadsAt: number[] = []

export async function open(name: ContenderName, redis: string): Promise<void> {
  const load = async (key: unknown) => {
    const at = sharedNow()
    loadsAt.push(at)
    await sleep(LOAD_MS)
    return { ...makeRow(key as string), old: at < changeAt }
  }
  contender = await openContender(name, { redis, prefix: 'refresh', l1: 100, load, fleet: true })
}

export async function prime(key: string): Promise<void> {
  changeAt = Infinity
  await contender.invalidate('warm-up')
  await contender.get(key)
}

/** Reads at a fixed rate until the window ends. Each action has a key of its own. */
export async function traffic(action: Action, at: number, acts: boolean) {
  ;[changeAt, loadsAt] = [at, []]
  const reads: Read[] = []
  const read = async () => {
    const started = sharedNow()
    const row = await contender.get(action)
    reads.push({ at: started - at, ms: sharedNow() - started, old: row!.old as boolean })
  }
  const act = async () => {
    while (sharedNow() < at) await sleep(at - sharedNow())
    await contender[action](action)
    return sharedNow() - at
  }
  const options = { perSecond: READS_PER_SECOND / PROCESSES, ms: at + WINDOW.to - sharedNow() }
  const [returnedAt] = await Promise.all([acts ? act() : undefined, pace(read, options)])
  return { returnedAt, reads: reads.filter((each) => each.at >= WINDOW.from), loads: loadsAt.map((time) => time - at) }
}

async function measure(name: ContenderName) {
  await using stack = new AsyncDisposableStack()
  const redis = stack.use(await startRedis())
  const workers = Array.from({ length: PROCESSES }, () => stack.use(startWorker(import.meta.url)))
  await Promise.all(workers.map((worker) => worker.call(open, name, redis.url)))

  const runs = []
  for (const action of Object.keys(ACTIONS) as Action[]) {
    await Promise.all(workers.map((worker) => worker.call(prime, action)))
    const at = sharedNow() + WARM_UP_MS - WINDOW.from
    const logs = await Promise.all(workers.map((worker, index) => worker.call(traffic, action, at, index === 0)))
    const returnedAt = logs[0]!.returnedAt!
    const reads = logs.flatMap((log) => log.reads)
    const oldReads = reads.filter((read) => read.old && read.at > returnedAt)
    runs.push({ name, action, returnedAt, reads, oldReads, loads: logs.flatMap((log) => log.loads) })
  }
  return runs
}

type Run = Awaited<ReturnType<typeof measure>>[number]

function draw(runs: Run[]): string {
  const { from, to, step } = WINDOW
  const overTime = (valueAt: (time: number) => number) =>
    Array.from({ length: (to - from) / step }, (_, index) => valueAt(from + index * step))
  const during = (reads: Read[], time: number) => reads.filter(({ at }) => at >= time && at < time + step)
  const slowest = (reads: Read[]) => Math.max(0, ...reads.map((read) => read.ms))

  return drawTimeline({
    title: 'Changing a hot key',
    subtitle: `${PROCESSES} processes, ${READS_PER_SECOND.toLocaleString('en')} reads a second, a loader that takes ${LOAD_MS} ms`,
    from,
    to,
    panels: [
      { title: 'Slowest read', caption: (ms) => `${ms.toFixed(ms < 10 ? 1 : 0)} ms` },
      { title: 'Loads running at the source', caption: (loads) => `${loads} in all` },
      { title: 'Old reads after the call returned', caption: (reads) => reads.toLocaleString('en') },
    ],
    lanes: runs.map(({ name, action, reads, oldReads, loads }) => ({
      group: ACTIONS[action],
      label: name,
      highlighted: name === 'cachefence',
      series: [
        { values: overTime((time) => Math.floor(slowest(during(reads, time)))), figure: slowest(reads) },
        {
          values: overTime((time) => loads.filter((at) => at < time + step && at + LOAD_MS > time).length),
          figure: loads.length,
        },
        { values: overTime((time) => during(oldReads, time).length), figure: oldReads.length },
      ],
    })),
  })
}

export default {
  about:
    `Four processes read one key 5,000 times a second in all, and its loader takes ${LOAD_MS} ms. The row changes, and ` +
    "one process deletes the key, or replaces the value in the library's best way. A read has waited if it took " +
    `over a quarter of the loader's time. Old reads are those that began after the call returned, within ${WINDOW.to} ms ` +
    'of the change. A full run draws docs/images/refresh.svg.',

  async run({ quick, wants }) {
    const names = ['plain Redis', ...PEERS, 'cachefence'] as const
    const runs: Run[] = []
    for (const name of names.filter(wants)) runs.push(...(await measure(name)))

    const header = ['Library', 'Loads', 'Reads that waited', 'Read p99', 'Slowest read', 'The call took', 'Old reads']
    for (const [action, group] of Map.groupBy(runs, (run) => run.action)) {
      const rows = group.map(({ name, loads, reads, returnedAt, oldReads }) => {
        const latencies = reads.map((read) => read.ms)
        const times = [percentile(latencies, 0.99), percentile(latencies, 1), returnedAt].map(millis)
        return [name, loads.length, latencies.filter((ms) => ms > LOAD_MS / 4).length, ...times, oldReads.length]
      })
      printTable(ACTIONS[action], header, rows)
    }
    if (quick || !names.every(wants)) return
    mkdirSync(new URL('.', PICTURE), { recursive: true })
    writeFileSync(PICTURE, draw(runs))
  },
} satisfies Scenario

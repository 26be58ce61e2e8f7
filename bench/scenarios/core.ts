import { PEERS } from '../contenders/index.ts'
import { compare, type Outcome } from '../harness/compare.ts'
import { count, millis, printTable, ratio, type Scenario } from '../harness/index.ts'
import type { Workload } from '../harness/workload.ts'

const contenders = ['cachefence', ...PEERS] as const
const keys = 10_000
/** So small that at most 1 read in 200 hits it. */
const TINY_L1 = 50

const SPEED: Record<string, Workload> = {
  'L1 hit, awaited': { kind: 'hit', keys, l1: keys, callers: 1 },
  'L2 hit, one caller': { kind: 'hit', keys, l1: false, callers: 1 },
  'L2 hit, 128 callers': { kind: 'hit', keys, l1: false, callers: 128 },
  'L2 hit after an L1 miss, 128 callers': { kind: 'hit', keys, l1: TINY_L1, callers: 128 },
  'L2 `getMany` of 100 (keys/s)': { kind: 'getMany', keys, l1: false, callers: 1 },
  'Cold fill, 128 callers': { kind: 'fill', keys, l1: keys, callers: 128 },
  '4 instances, 5% invalidations': { kind: 'mix', keys, l1: keys, callers: 128 },
}

const SOURCE_LOAD: Record<string, Workload> = {
  '4 instances, 5% invalidations, 20 ms loader': {
    kind: 'mix',
    keys,
    l1: keys,
    callers: 128,
    loadMs: 20,
    perSecond: 10_000,
  },
}

type Results = [label: string, outcomes: Outcome[]][]

function printFigures(title: string, results: Results, field: keyof Outcome, format: typeof count): void {
  const best = field === 'perSecond' ? Math.max : Math.min
  const rows = results.map(([label, outcomes]) => {
    const [ours, ...peers] = outcomes.map((outcome) => outcome[field]) as [number, ...number[]]
    return [label, ...[ours, ...peers].map(format), ratio(ours / best(...peers))]
  })
  printTable(title, ['Workload', ...contenders, 'To the best peer'], rows)
}

export default {
  about:
    'Rows of 450 bytes under 10,000 string keys. Each library runs in its own process, the peers at their fastest ' +
    'settings; figures are medians of interleaved rounds. The L2 rows run without an L1 unless they name one. The ' +
    'four instances share a process and draw keys from a Zipf distribution (s = 1). Only cachefence waits for the ' +
    'other instances to confirm an invalidation, and cache-manager does not tell them at all, so it keeps serving ' +
    'old values instead of loading.',

  async run({ quick, wants }) {
    const measure = async (workloads: Record<string, Workload>, rounds: number, roundMs: number): Promise<Results> => {
      const results: Results = []
      for (const [label, workload] of Object.entries(workloads)) {
        if (wants(label)) results.push([label, await compare(workload, { contenders, rounds, roundMs })])
      }
      return results
    }

    const speed = await measure(SPEED, quick ? 1 : 5, quick ? 150 : 300)
    printFigures('Operations per second (higher is better)', speed, 'perSecond', count)
    const remote = speed.filter(([label]) => !label.startsWith('L1'))
    printFigures('Latency of a call, p50', remote, 'p50', millis)
    printFigures('Latency of a call, p99', remote, 'p99', millis)
    printFigures('Node.js CPU per operation', speed, 'cpu', millis)
    printFigures('Redis CPU per operation', remote, 'redisCpu', millis)

    for (const [label, outcomes] of await measure(SOURCE_LOAD, quick ? 1 : 3, quick ? 300 : 700)) {
      const loads = outcomes.map((outcome) => outcome.loads)
      printTable(
        `${label}, at 10,000 calls/s (lower is better)`,
        ['Per 1,000 calls', ...contenders, `To ${PEERS[0]}`],
        [
          ['Loads reaching the source', ...loads.map(count), ratio(loads[0]! / loads[1]!)],
          ['Old reads after an invalidation returned', ...outcomes.map(({ oldReads }) => count(oldReads)), ''],
        ],
      )
    }
  },
} satisfies Scenario

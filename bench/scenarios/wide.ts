import type { ContenderName } from '../contenders/index.ts'
import { compare, type Comparison } from '../harness/compare.ts'
import { count, millis, printTable, ratio, type Scenario } from '../harness/index.ts'
import type { Workload } from '../harness/workload.ts'

interface Variant extends Partial<Workload> {
  store?: Comparison['store']
  /** Default: layered-loader. */
  peer?: ContenderName | false
}

const VARIANTS: Record<string, Variant> = {
  'String keys, 450 B': {},
  'Number keys': { keyKind: 'number' },
  'Object keys': { keyKind: 'object' },
  'Two tags on each entry': { tags: true, peer: 'bentocache' },
  'Rows with two dates': { dates: true },
  Encrypted: { encrypt: true, peer: false },
  'Embedded store': { store: 'embedded', peer: false },
  'Cluster of three shards': { store: 'cluster' },
  '50 B': { bytes: 50 },
  '5 KB': { bytes: 5000, keys: 2000 },
  '50 KB': { bytes: 50_000, keys: 400 },
  '500 KB': { bytes: 500_000, keys: 40, callers: 16 },
}

const PATHS: Record<string, (keys: number) => Partial<Workload> & Pick<Workload, 'kind' | 'l1'>> = {
  'L1 hit': (keys) => ({ kind: 'hit', l1: keys, callers: 1 }),
  'L2 hit': () => ({ kind: 'hit', l1: false }),
  'Cold fill': (keys) => ({ kind: 'fill', l1: keys }),
}

export default {
  about:
    'One thing changed at a time from rows of 450 bytes under 5,000 string keys. L2 hits and fills have 128 callers ' +
    '(16 at 500 KB). The peer is layered-loader, the fastest in `core`, which gives dates back as strings and joins ' +
    'the fields of an object key with no escaping. For tags it is bentocache. CPU time is for each operation.',

  async run({ quick, wants }) {
    const timing = quick ? { rounds: 1, roundMs: 100 } : { rounds: 3, roundMs: 150 }
    for (const [path, workloadOf] of Object.entries(PATHS)) {
      const rows = []
      for (const [label, { store, peer = 'layered-loader', keys = 5000, ...variant }] of Object.entries(VARIANTS)) {
        if (!wants(`${path}: ${label}`)) continue
        const contenders: ContenderName[] = peer ? ['cachefence', peer] : ['cachefence']
        const workload = { keys, callers: 128, ...variant, ...workloadOf(keys) }
        const [ours, theirs] = await compare(workload, { contenders, store, ...timing })
        const speed = [
          count(ours!.perSecond),
          count(theirs?.perSecond),
          ratio(theirs && ours!.perSecond / theirs.perSecond),
        ]
        const cpu = path === 'L1 hit' ? [] : [ours!.cpu, theirs?.cpu, ours!.redisCpu, theirs?.redisCpu]
        rows.push([label, ...speed, ...[ours!.p99, theirs?.p99, ...cpu].map(millis)])
      }
      const cpu = path === 'L1 hit' ? [] : ['Node.js CPU', 'Peer', 'Redis CPU', 'Peer']
      printTable(path, ['Variant', 'Per second', 'Peer', 'Ratio', 'p99', 'Peer', ...cpu], rows)
    }
  },
} satisfies Scenario

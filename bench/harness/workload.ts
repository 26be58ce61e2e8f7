import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import {
  type BenchKey,
  type Contender,
  type ContenderName,
  nameOf,
  openContender,
  type Setup,
} from '../contenders/index.ts'
import { makeRow, type Row, seededRandom, zipf } from './data.ts'
import { drive, type Measurement, pace } from './measure.ts'

/** What one worker does with one contender. */
export interface Workload {
  /** `hit` and `getMany` read cached keys in turn, `fill` reads new keys, and `mix` is a fleet with invalidations. */
  kind: 'hit' | 'getMany' | 'fill' | 'mix'
  l1: number | false
  keys: number
  callers: number
  keyKind?: 'string' | 'number' | 'object'
  bytes?: number
  dates?: boolean
  tags?: boolean
  encrypt?: boolean
  /** The time that the loader takes, once the cache is warm. */
  loadMs?: number
  /** A fixed rate of calls in place of `callers`. A `mix` then also counts its old reads. */
  perSecond?: number
}

export interface Result extends Measurement {
  /** Loads per 1,000 operations. */
  loads: number
  /** Per 1,000 operations, the reads that gave a value from before an invalidation that had returned. */
  oldReads: number
  /** Milliseconds of this process's CPU per operation, on all its threads. */
  cpu: number
}

const BATCH = 100
const MIX = { instances: 4, skew: 1, invalidations: 0.05, steps: 2 ** 18 }
/** Keeps a `fill` of large values from running Redis out of memory. */
const MOST_BYTES_PER_ROUND = 50e6

const KEY_MAKERS = {
  // Through a buffer, so that the string is flat like one parsed from a request.
  string: (index: number) => Buffer.from(`u${index}`).toString(),
  number: (index: number) => index,
  object: (index: number) => ({ org: index % 100, user: index }),
}

function tagsOf(key: BenchKey): string[] {
  return [`user:${nameOf(key)}`, `group:${nameOf(key).slice(-2)}`]
}

/** One contender with the keys and the source of a workload. */
class Trial {
  readonly workload: Workload
  readonly keys: BenchKey[]
  readonly instances: Contender[] = []
  /** For each key, the row's version at the source, and the latest whose invalidation has returned. */
  readonly versions = new Map<BenchKey, { written: number; invalidated: number }>()
  loads = 0
  oldReads = 0
  /** Calls made in earlier rounds, so that each round goes on where the last one stopped. */
  done = 0
  isWarm = false

  constructor(workload: Workload) {
    this.workload = workload
    this.keys = Array.from({ length: workload.keys }, (_, index) => this.keyAt(index))
  }

  keyAt(index: number): BenchKey {
    return KEY_MAKERS[this.workload.keyKind ?? 'string'](index)
  }

  readonly load = async (key: BenchKey): Promise<Row> => {
    const { loadMs, bytes, dates } = this.workload
    this.loads++
    const row = makeRow(nameOf(key), bytes, dates)
    if (!this.isWarm || !loadMs) return row
    row.version = this.versions.get(key)?.written
    return sleep(loadMs, row)
  }

  async checkedStep(instance: Contender, key: BenchKey, invalidates: boolean): Promise<void> {
    const versions = this.versions.getOrInsert(key, { written: 0, invalidated: 0 })
    if (invalidates) {
      const written = ++versions.written
      await instance.invalidate(key)
      versions.invalidated = Math.max(versions.invalidated, written)
    } else {
      const { invalidated } = versions
      if (Number((await instance.get(key))!.version ?? 0) < invalidated) this.oldReads++
    }
  }

  async open(name: ContenderName, redis: Setup['redis']): Promise<void> {
    const { kind, l1, callers, tags, encrypt } = this.workload
    const fleet = kind === 'mix'
    const concurrent = callers > 1 || kind === 'getMany'
    const setup = {
      redis,
      prefix: name,
      l1,
      load: this.load,
      fleet,
      concurrent,
      encrypt,
      tags: tags ? tagsOf : undefined,
    }
    while (this.instances.length < (fleet ? MIX.instances : 1)) this.instances.push(await openContender(name, setup))
  }

  /** Reads every key on every instance, and checks the answers. */
  async warm(): Promise<void> {
    const { keys } = this
    for (const instance of this.instances) {
      const check = async (index: number) => assert.equal((await instance.get(keys[index]!))?.id, nameOf(keys[index]!))
      await drive(check, { operations: keys.length, callers: Math.min(128, Math.ceil(keys.length / 20)) })
    }
    this.isWarm = true
  }

  operation(): (index: number) => unknown {
    const { keys, instances } = this
    const cache = instances[0]!
    switch (this.workload.kind) {
      case 'hit':
        return (index) => cache.get(keys[(this.done + index) % keys.length]!)
      case 'fill':
        return (index) => cache.get(this.keyAt(keys.length + this.done + index))
      case 'getMany':
        return async (index) => {
          const first = ((this.done + index) * BATCH) % keys.length
          const rows = await cache.getMany(keys.slice(first, first + BATCH))
          assert.ok(rows[BATCH - 1])
        }
      case 'mix': {
        const random = seededRandom(1)
        const draw = zipf(keys.length, MIX.skew, random)
        const steps = Array.from({ length: MIX.steps }, () => ({
          instance: instances[Math.floor(random() * instances.length)]!,
          key: keys[draw()]!,
          invalidates: random() < MIX.invalidations,
        }))
        return (index) => {
          const { instance, key, invalidates } = steps[(this.done + index) % MIX.steps]!
          if (this.workload.perSecond) return this.checkedStep(instance, key, invalidates)
          return invalidates ? instance.invalidate(key) : instance.get(key)
        }
      }
    }
  }
}

let trial: Trial
let operation: (index: number) => unknown

export async function prepare(name: ContenderName, redis: Setup['redis'], workload: Workload): Promise<void> {
  trial = new Trial(workload)
  await trial.open(name, redis)
  await trial.warm()
  operation = trial.operation()
  // The first change on a new Redis waits out a lease.
  if (workload.kind === 'mix') await trial.instances[0]!.invalidate('warm-up')
}

export async function round(ms: number): Promise<Result> {
  const { kind, l1, keys, callers, perSecond, bytes = 0 } = trial.workload
  trial.loads = trial.oldReads = 0
  const cpuBefore = process.cpuUsage()
  const timeEvery = kind === 'hit' && l1 !== false && l1 >= keys ? 101 : kind === 'mix' ? 7 : 1
  const operations = kind === 'fill' ? Math.ceil(MOST_BYTES_PER_ROUND / bytes) : Infinity
  const measured = await (perSecond
    ? pace(operation, { ms, perSecond })
    : drive(operation, { ms, callers, timeEvery, operations }))
  trial.done += measured.operations

  const { user, system } = process.cpuUsage(cpuBefore)
  const { loads, oldReads } = trial
  if (kind !== 'mix') assert.equal(loads, kind === 'fill' ? measured.operations : 0, `Unexpected loads in '${kind}'`)
  const keysPerCall = kind === 'getMany' ? BATCH : 1
  return {
    ...measured,
    operations: measured.operations * keysPerCall,
    perSecond: measured.perSecond * keysPerCall,
    loads: (loads / measured.operations) * 1000,
    oldReads: (oldReads / measured.operations) * 1000,
    cpu: (user + system) / 1000 / (measured.operations * keysPerCall),
  }
}

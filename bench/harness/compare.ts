import { startCluster, startRedis } from '../../test/support/redis.ts'
import type { ContenderName } from '../contenders/index.ts'
import { withRedisCost } from './redis-cost.ts'
import { interleave } from './rounds.ts'
import { startWorker } from './worker.ts'
import { prepare, type Result, round, type Workload } from './workload.ts'

const WORKLOAD_MODULE = import.meta.resolve('./workload.ts')
/** Lets the optimizing compiler finish before anything is measured. */
const WARM_UP_ROUNDS = 3

export interface Comparison {
  contenders: readonly ContenderName[]
  rounds: number
  roundMs: number
  store?: 'redis' | 'cluster' | 'embedded' | undefined
}

export type Outcome = Result & { redisCpu: number }

/** Runs one workload for each contender, on a new Redis and in new processes. Outcomes are in their order. */
export async function compare(workload: Workload, comparison: Comparison): Promise<Outcome[]> {
  const { contenders, rounds, roundMs, store = 'redis' } = comparison
  await using stack = new AsyncDisposableStack()
  const cluster = store === 'cluster' ? stack.use(await startCluster()) : undefined
  const single = store === 'redis' ? stack.use(await startRedis()) : undefined
  const servers = cluster?.servers ?? (single ? [single] : [])
  const target = (cluster ?? single)?.target ?? false

  const workers = contenders.map(() => stack.use(startWorker(WORKLOAD_MODULE)))
  await Promise.all(workers.map((worker, index) => worker.call(prepare, contenders[index]!, target, workload)))
  await Promise.all(workers.map((worker) => worker.call(round, roundMs * WARM_UP_ROUNDS)))
  return await interleave(workers, rounds, (worker) => withRedisCost(servers, () => worker.call(round, roundMs)))
}

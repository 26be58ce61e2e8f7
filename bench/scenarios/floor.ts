import { Batcher } from '../../src/base/batcher.ts'
import { systemClock } from '../../src/base/clock.ts'
import { READ_BATCH } from '../../src/cache/cells.ts'
import { parseEntry } from '../../src/cache/entry.ts'
import { redisStore } from '../../src/store/redis/store.ts'
import { decodeValue } from '../../src/values/codec.ts'
import { startRedis } from '../../test/support/redis.ts'
import { PEERS } from '../contenders/index.ts'
import { count, drive, interleave, millis, printTable, ratio, type Scenario, startWorker } from '../harness/index.ts'
import { prepare, round, type Workload } from '../harness/workload.ts'

const WORKLOAD: Workload = { kind: 'hit', keys: 10_000, l1: false, callers: 128 }

const valueIn = (text: string): string => text.slice(text.indexOf('\t{') + 1)

/** Each does all that the one before it does. */
const STAGES = {
  'Batched `MGET` alone': (text: string) => text,
  'and `JSON.parse`': (text: string): unknown => JSON.parse(valueIn(text)),
  'and the deep freeze': (text: string) => decodeValue(valueIn(text)),
  "and the entry's header": (text: string) => decodeValue(valueIn(parseEntry(text).sections[0]!.body)),
}
type Stage = keyof typeof STAGES

let read: (index: number) => Promise<unknown>

/** Reads the entries that cachefence has stored, with none of its checks. */
export async function prepareStage(stage: Stage, redis: string): Promise<void> {
  const store = redisStore(redis, { timeout: 5000 })('floor', { up() {}, down() {} })
  await store.ready()
  const finish = STAGES[stage]
  const ids = Array.from({ length: WORKLOAD.keys }, (_, index) => `u${index}`)
  const batcher = new Batcher<{ key: string; resolve(value: unknown): void }>(
    systemClock,
    READ_BATCH,
    async (reads) => {
      const { values } = await store.read(
        reads.map(({ key }) => key),
        false,
      )
      for (let at = 0; at < reads.length; at++) reads[at]!.resolve(finish(values[at]!))
    },
  )
  read = (index) => new Promise((resolve) => batcher.add({ key: `cachefence:row:${ids[index % ids.length]}`, resolve }))
}

export function stageRound(ms: number) {
  return drive(read, { ms, callers: WORKLOAD.callers })
}

export default {
  about: 'Where the time of an L2 hit goes, with 128 callers and the rows of `core`: a bare loop, one stage at a time.',

  async run({ quick }) {
    await using stack = new AsyncDisposableStack()
    const redis = stack.use(await startRedis())
    const entrants: [label: string, measure: (ms: number) => Promise<{ perSecond: number }>][] = []
    for (const name of ['cachefence', PEERS[0]] as const) {
      const worker = stack.use(startWorker(import.meta.resolve('../harness/workload.ts')))
      await worker.call(prepare, name, redis.url, WORKLOAD)
      entrants.push([name, (ms) => worker.call(round, ms)])
    }
    for (const [at, stage] of (Object.keys(STAGES) as Stage[]).entries()) {
      const worker = stack.use(startWorker(import.meta.url))
      await worker.call(prepareStage, stage, redis.url)
      entrants.splice(at, 0, [stage, (ms) => worker.call(stageRound, ms)])
    }

    const results = await interleave(entrants, quick ? 1 : 5, ([, measure]) => measure(quick ? 200 : 600))
    const peer = results.at(-1)!.perSecond
    printTable(
      'L2 hit, 128 callers',
      ['Work', 'Per second', 'Time for each', `To ${PEERS[0]}`],
      results.map(({ perSecond }, at) => [
        entrants[at]![0],
        count(perSecond),
        millis(1000 / perSecond),
        ratio(perSecond / peer),
      ]),
    )
  },
} satisfies Scenario

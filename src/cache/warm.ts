import { InputError } from '../base/errors.ts'
import { kindOf } from '../values/options.ts'
import { Bulk, checkBulk, checkLoader } from './bulk.ts'
import { Caller } from './flight.ts'
import type { Found } from './item.ts'
import type { Space } from './space.ts'
import type { BulkOptions, BulkReport } from './types.ts'

/** Reads each key as `get` would, but a failure is reported and never rescued. */
export async function warm(
  space: Space,
  keys: Iterable<unknown> | AsyncIterable<unknown>,
  options: BulkOptions | undefined,
): Promise<BulkReport> {
  const { runtime, name } = space
  checkLoader(space, 'warm')
  checkBulk(options, 'warm')
  if (typeof keys !== 'object' || keys === null || !(Symbol.iterator in keys || Symbol.asyncIterator in keys)) {
    throw new InputError(`warm takes an iterable or async iterable of keys, such as [1, 2, 3], not ${kindOf(keys)}.`)
  }
  const fill = async (key: unknown): Promise<boolean> => {
    // A load that cannot be stored would only burden the source.
    if (!runtime.up) await runtime.store.ready()
    const { source } = await new Promise<Found>((resolve, reject) => {
      space.flights.board(key, space.idOf(key), { caller: new Caller(space, undefined, true), resolve, reject })
    })
    return source === 'load'
  }
  const change = { action: 'warm' as const, cache: name, meta: options?.meta, count: 0 }
  return runtime.changes.run(change, async () => {
    const bulk = new Bulk(options)
    try {
      for await (const key of keys) await bulk.start(space, key, () => fill(key))
    } finally {
      await bulk.drained()
      change.count = bulk.report.loaded
    }
    return bulk.report
  })
}

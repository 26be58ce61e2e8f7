import { ignore } from '../base/async.ts'
import { messageOf, StoreError, WriteNotConfirmedError, WriteNotStartedError } from '../base/errors.ts'
import { checkFunction } from '../values/options.ts'
import { checkChange, type Change } from './changes.ts'
import { INVALIDATE_OPTIONS, noticesFor } from './invalidator.ts'
import { copyKey } from '../values/key-shape.ts'
import type { Space } from './space.ts'
import type { InvalidateOptions } from './types.ts'

/** Records the intent, runs the database write, and invalidates. If this process dies, the intent falls due. */
export async function write<Result>(
  space: Space,
  givenKey: unknown,
  fn: () => Result | PromiseLike<Result>,
  options: InvalidateOptions | undefined,
): Promise<Result> {
  const { runtime, name } = space
  const id = space.idOf(givenKey)
  const key = copyKey(givenKey)
  checkFunction(fn ?? null, 'The second argument of write', '() => db.renameUser(42, name)')
  checkChange(options, INVALIDATE_OPTIONS, 'write')
  const target = { cache: name, keys: [key] }
  const extras = runtime.invalidator.extrasOf(target, options)

  const change: Change = { action: 'write', cache: name, ids: [id], count: 1, meta: options?.meta }
  const writing = runtime.changes.run(change, async () => {
    let endIntent
    try {
      await space.agree()
      endIntent = await runtime.jobs.intend(noticesFor(runtime, space, key, id, true))
    } catch (cause) {
      if (!(cause instanceof StoreError)) throw cause
      const message = `The write did not run, since its intent could not be recorded: ${messageOf(cause)}`
      throw new WriteNotStartedError(message, { cause })
    }
    const [outcome] = await Promise.allSettled([Promise.try(fn)])
    const [invalidation] = await Promise.allSettled([
      runtime.invalidator.invalidate(target, extras, options?.confirm !== false),
    ])
    runtime.background(runtime.changes.track(endIntent(invalidation.status === 'fulfilled').catch(ignore)))
    if (outcome.status === 'rejected') throw outcome.reason
    if (invalidation.status === 'fulfilled') return outcome.value
    const cause: unknown = invalidation.reason
    throw new WriteNotConfirmedError(`The write ran. ${messageOf(cause)}`, outcome.value, { cause })
  })
  return runtime.changes.trackForAWhile(writing)
}

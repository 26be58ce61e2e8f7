import { ignore } from '../../base/async.ts'
import { messageOf } from '../../base/errors.ts'
import { explain, isFromSecretLoader } from '../explain.ts'
import { Refusal, refusalOf } from './errors.ts'
import type { Call, Services } from './handlers.ts'

/** Runs an action, and answers only once the audit has it, whatever its outcome. */
export async function audited({ audit, runtime }: Services, call: Call, action: () => unknown): Promise<unknown> {
  const startedAt = runtime.clock.now()
  const record = (error?: unknown) => audit.record({ ...call.deed, duration: runtime.clock.now() - startedAt, error })
  const result = await Promise.try(action).catch(async (error: unknown) => {
    if (call.deed.outcome === 'started') call.deed.outcome = 'failed'
    await record(error).catch(ignore)
    // The library's own errors are known, so any other is a loader's.
    throw (
      (isFromSecretLoader(error) ? undefined : refusalOf(error)) ??
      new Refusal(502, 'load-failed', `The loader failed: ${explain(runtime, call.deed.cache, error)}`)
    )
  })
  if (call.deed.outcome === 'started') return result
  await record().catch((error: unknown) => {
    const message = `The action is done and confirmed, but its audit entry is not stored yet. ${messageOf(error)}`
    throw new Refusal(503, 'not-audited', message)
  })
  return result
}

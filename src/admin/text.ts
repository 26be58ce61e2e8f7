import { BulkRefreshError, CacheError, messageOf } from '../base/errors.ts'
import type { Runtime } from '../cache/runtime.ts'

/** Bounds text that is stored or sent to the fleet. */
export function clip(text: string, length = 500): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`
}

/** An error as operators may see it. A loader's message may quote a key or a value, so an encrypted cache's is left out. */
export function explain(runtime: Runtime, cache: string | undefined, error: unknown): string {
  const isSecret = (name = ''): boolean => runtime.spaces.get(name)?.settings.encrypt === true
  const quotesLoader =
    error instanceof BulkRefreshError
      ? error.failures.some((failure) => isSecret(failure.cache))
      : isSecret(cache) && !(error instanceof CacheError)
  if (!quotesLoader) return clip(messageOf(error))
  return `${Error.isError(error) ? error.name : 'An error'} (the message is left out, since the cache is encrypted)`
}

// The events of other modules that are counted. Only their types are imported, so none of their code is loaded.
import type {} from '../changes/feed.ts'
import type {} from '../http/purge/sender.ts'
import type {} from '../sessions/events.ts'

/** One run of `verify`. */
export interface VerifyEvent {
  cache: string
  checked: number
  skipped: number
  failed: number
  mismatches: readonly { id: string; repaired: boolean }[]
}

declare module '../cache/events.ts' {
  interface CacheEvents {
    verify: [event: VerifyEvent]
  }
}

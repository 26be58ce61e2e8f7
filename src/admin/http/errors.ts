import type { ContentfulStatusCode } from 'hono/utils/http-status'
import * as errors from '../../base/errors.ts'

/** An answer other than 2xx, with a message that is fit to show. */
export class Refusal extends errors.CacheError {
  override name = 'Refusal'
  readonly status: ContentfulStatusCode
  readonly code: string
  readonly headers: Record<string, string>

  constructor(status: ContentfulStatusCode, code: string, message: string, headers: Record<string, string> = {}) {
    super(message)
    this.status = status
    this.code = code
    this.headers = headers
  }
}

const KNOWN = [
  [errors.InputError, 400, 'bad-input'],
  [errors.NoPreviousValueError, 409, 'no-previous-value'],
  [errors.IdSchemeError, 409, 'id-scheme'],
  [errors.OverloadedError, 429, 'overloaded'],
  [errors.NotConfirmedError, 503, 'not-confirmed'],
  [errors.StoreError, 503, 'store-down'],
  [errors.ClosedError, 503, 'closed'],
  [errors.LoadTimeoutError, 504, 'load-timeout'],
] as const

/** The answer to an error of the library's own. */
export function refusalOf(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error
  const [, status, code] = KNOWN.find(([type]) => error instanceof type) ?? []
  return status && new Refusal(status, code, errors.messageOf(error))
}

import { InputError, ValueTooLargeError } from '../base/errors.ts'
import { decodeMutable, encodeSecret } from '../values/codec.ts'
import { kindOf } from '../values/options.ts'
import { idOf } from './token.ts'
import type { UserId } from './types.ts'

const LARGEST_DATA_BYTES = 256 * 1024

/** A private copy of `data`, as it will be read back. */
export function storable(data: unknown): unknown {
  const text = encodeSecret(data)
  if (Buffer.byteLength(text) <= LARGEST_DATA_BYTES) return decodeMutable(text)
  throw new ValueTooLargeError('The data is over the limit of 256 KB. Keep ids in it, such as { cartId: 7 }.')
}

export function checkUserId(userId: unknown): UserId {
  const isNumber = typeof userId === 'bigint' || Number.isFinite(userId)
  if (isNumber || (typeof userId === 'string' && userId !== '')) return userId as UserId
  const given = userId === '' ? 'empty' : typeof userId === 'number' ? userId : kindOf(userId)
  throw new InputError(`A user id must be a string, a finite number or a bigint, such as 42, not ${given}.`)
}

/** A revocation of something that is no token would resolve and end nothing, which hides the caller's mistake. */
export function sessionIdOf(tokenOrId: unknown, what: string): string | undefined {
  if (tokenOrId === undefined || tokenOrId === null || typeof tokenOrId === 'string') return idOf(tokenOrId)
  throw new InputError(`${what} takes a token or a session's id, such as session.id, not ${kindOf(tokenOrId)}.`)
}

import { isDeepStrictEqual } from 'node:util'

/** A cookie's new expiry is stored once it has moved by this share of its `maxAge`. */
const RENEWAL_SHARE = 0.1

/** express-session works `originalMaxAge` out from the clock again, so it wavers by a millisecond. */
const NO_TIMES = { expires: null, originalExpires: null, originalMaxAge: null }

/** A middleware's session as JSON, which is what its stores are expected to keep. */
export interface Json {
  cookie?: { expires?: string | null; originalMaxAge?: number | null; originalExpires?: string }
  [field: string]: unknown
}

export function jsonOf(session: unknown): Json {
  return JSON.parse(JSON.stringify(session)) as Json
}

/** Several times as fast as `jsonOf`, for what is JSON already. The spread keeps `__proto__` a plain field. */
export function copyOf(json: unknown): unknown {
  if (typeof json !== 'object' || json === null) return json
  if (Array.isArray(json)) return json.map(copyOf)
  const copy: Record<string, unknown> = { ...json }
  for (const name of Object.keys(copy)) if (typeof copy[name] === 'object') copy[name] = copyOf(copy[name])
  return copy
}

export const expiryOf = ({ cookie }: Json): number => (cookie?.expires ? Date.parse(cookie.expires) : Infinity)

/** A rolling cookie moves with every request, which is not worth a write. */
export function isAlike(stored: Json, next: Json): boolean {
  const moved = expiryOf(next) === expiryOf(stored) ? 0 : expiryOf(next) - expiryOf(stored)
  if (Math.abs(moved) > (next.cookie?.originalMaxAge ?? 0) * RENEWAL_SHARE) return false
  const timeless = (json: Json) => ({ ...json, cookie: { ...json.cookie, ...NO_TIMES } })
  return isDeepStrictEqual(timeless(stored), timeless(next))
}

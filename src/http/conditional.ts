import { createHash } from 'node:crypto'
import type { HeaderBag } from './headers.ts'

/** What says how the bytes are to be read. Two responses that differ in one of these need different ETags. */
const REPRESENTATION = ['content-type', 'content-encoding', 'content-language']
/** A comma may stand inside a tag's quotes, so the list cannot be split at commas. */
const OPAQUE_TAG = /"[^"]*"/g

/** A strong ETag. It depends on nothing but the response, so every instance gives the same one. */
export function etagOf(headers: HeaderBag, body: readonly Uint8Array[]): string {
  const digest = createHash('sha256').update(REPRESENTATION.map((name) => `${headers.get(name) ?? ''}\n`).join(''))
  for (const chunk of body) digest.update(chunk)
  return `"${digest.digest('base64url').slice(0, 22)}"`
}

/** Whether a GET or HEAD that would succeed gets 304 instead (RFC 9110, 13.1.2, 13.1.3 and 13.2.2). */
export function isNotModified(request: Pick<HeaderBag, 'get'>, response: HeaderBag): boolean {
  const held = request.get('if-none-match')
  if (held === null) {
    const since = request.get('if-modified-since')
    return since !== null && Date.parse(response.get('last-modified') ?? '') <= Date.parse(since)
  }
  if (held.trim() === '*') return true
  // The comparison is the weak one: a proxy that compresses puts `W/` before the tag.
  const current = response.get('etag')?.replace(/^W\//, '')
  return held.match(OPAQUE_TAG)?.some((tag) => tag === current) ?? false
}

/** Removes what describes the body that a 304 does not have (RFC 9110, 15.4.5). */
export function stripContentHeaders(headers: HeaderBag): void {
  for (const name of [...REPRESENTATION, 'content-length', 'transfer-encoding', 'trailer']) headers.delete(name)
}

import { copierOf } from './codec/copy.ts'
import { toJson } from './codec/encode.ts'
import { freezePlain } from './codec/freeze.ts'
import { mayHoldMarkers } from './codec/markers.ts'
import { Reviver } from './codec/revive.ts'

export type { Stored } from './codec/stored.ts'

/** A decoded value that holds bytes. Those cannot be frozen, so each caller takes a copy. */
export class Copied {
  readonly take: () => unknown

  constructor(take: () => unknown) {
    this.take = take
  }
}

/** One line of JSON, in which what JSON lacks is a marker such as `{"$cf":"BigInt","v":"42"}`. */
export function encodeValue(value: unknown): string {
  return JSON.stringify(toJson(value, []))
}

/** As `encodeValue`, but a refusal does not name the way to the fault, since property names can be secret too. */
export function encodeSecret(value: unknown): string {
  return JSON.stringify(toJson(value, Object.assign([], { secret: true })))
}

/** The deeply frozen value that all callers share, or a `Copied`. Throws if `text` does not decode. */
export function decodeValue(text: string): unknown {
  const json: unknown = JSON.parse(text)
  if (typeof json !== 'object' || json === null) return json
  if (!mayHoldMarkers(text)) return freezePlain(json)
  const reviver = new Reviver('frozen')
  const value = reviver.revive(json)
  const take = reviver.sawBytes ? copierOf(value) : undefined
  return take ? new Copied(take) : value
}

/** A private copy that the caller may change. Throws if `text` does not decode. */
export function decodeMutable(text: string): unknown {
  const json: unknown = JSON.parse(text)
  return mayHoldMarkers(text) ? new Reviver('mutable').revive(json) : json
}

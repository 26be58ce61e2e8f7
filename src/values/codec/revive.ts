import { CorruptEntryError } from '../../base/errors.ts'
import { guardDate, guardMap, guardSet } from './freeze.ts'
import { copyAs, MARKER, type Marker, TEMPORALS, VIEWS } from './markers.ts'

const NUMBERS = new Set(['NaN', 'Infinity', '-Infinity', '-0'])

function malformed(): CorruptEntryError {
  return new CorruptEntryError('A stored value holds a marker that is malformed or of an unknown type.')
}

function textOf({ v }: Marker): string {
  if (typeof v !== 'string') throw malformed()
  return v
}

function dateOf(marker: Marker): Date {
  if (marker.v === null) return new Date(NaN)
  const time = Date.parse(textOf(marker))
  if (Number.isNaN(time)) throw malformed()
  return new Date(time)
}

function bytesOf(marker: Marker): object {
  const base64 = textOf(marker)
  const memory = Buffer.from(base64, 'base64')
  // Decoding skips what is not base64, which leaves fewer bytes than the length promises.
  if (memory.length !== Buffer.byteLength(base64, 'base64')) throw malformed()
  return copyAs(marker.$cf, memory)
}

/** Turns the markers in freshly parsed JSON back into values, in place. */
export class Reviver {
  sawBytes = false
  readonly #frozen: boolean

  constructor(result: 'frozen' | 'mutable') {
    this.#frozen = result === 'frozen'
  }

  revive(json: unknown): unknown {
    if (typeof json !== 'object' || json === null) return json
    if (Array.isArray(json)) {
      for (let index = 0; index < json.length; index++) {
        if (typeof json[index] === 'object') json[index] = this.revive(json[index])
      }
      return this.#finish(json)
    }
    const fields = json as Record<string, unknown>
    for (const name in fields) {
      // The encoder writes it first, so no field of a marker has been revived yet.
      if (name === MARKER) return this.#fromMarker(json as Marker)
      const field = fields[name]
      if (typeof field === 'object' && Object.hasOwn(fields, name)) fields[name] = this.revive(field)
    }
    return this.#finish(fields)
  }

  #finish(value: object): object {
    return this.#frozen ? Object.freeze(value) : value
  }

  #items({ v }: Marker): unknown[] {
    if (!Array.isArray(v)) throw malformed()
    return v.map((item) => this.revive(item))
  }

  #pairs(marker: Marker): [PropertyKey, unknown][] {
    const pairs = this.#items(marker)
    if (!pairs.every((pair) => Array.isArray(pair) && pair.length === 2)) throw malformed()
    return pairs as [PropertyKey, unknown][]
  }

  #fromMarker(marker: Marker): unknown {
    const type = marker.$cf
    switch (type) {
      case 'Date':
        return this.#frozen ? guardDate(dateOf(marker)) : dateOf(marker)
      case 'undefined':
        return undefined
      case 'BigInt':
        return BigInt(textOf(marker))
      case 'Number':
        if (!NUMBERS.has(textOf(marker))) throw malformed()
        return Number(marker.v)
      case 'Map':
        return this.#frozen ? guardMap(new Map(this.#pairs(marker))) : new Map(this.#pairs(marker))
      case 'Set':
        return this.#frozen ? guardSet(new Set(this.#items(marker))) : new Set(this.#items(marker))
      case 'Object':
        return this.#finish(Object.fromEntries(this.#pairs(marker)))
    }
    const temporal = TEMPORALS.get(type)
    if (temporal) return this.#finish(temporal.from(marker.v as never))
    if (type !== 'Buffer' && type !== 'ArrayBuffer' && !VIEWS.has(type)) throw malformed()
    this.sawBytes = true
    return bytesOf(marker)
  }
}

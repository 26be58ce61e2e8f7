import { types } from 'node:util'
import { InputError } from '../../base/errors.ts'
import { kindOf } from '../options.ts'
import { bytesTypeOf, MARKER, type Marker, memoryOf, tagOf, TEMPORALS } from './markers.ts'

type Fields = Record<string, unknown>

/** The way down from the root: each container, followed by the property or index that was taken in it. */
type Trail = unknown[] & { secret?: boolean }

const DEEPEST_VALUE = 500
const UNDEFINED: Marker = { $cf: 'undefined' }
const DURATION_UNITS = [
  'years',
  'months',
  'weeks',
  'days',
  'hours',
  'minutes',
  'seconds',
  'milliseconds',
  'microseconds',
  'nanoseconds',
] as const

function refusal(trail: Trail, fault: string): InputError {
  const steps = trail.filter((_, index) => index % 2 === 1).slice(0, 20)
  const path = steps.map((step) => (typeof step === 'string' ? `.${step}` : `[${Number(step)}]`)).join('')
  return new InputError(
    `Cannot store ${trail.secret && path ? 'a part of the value' : `value${path}`}: it ${fault}. Return data, such as { id: 42, at: new Date() }, ` +
      `or convert the value with a toJSON() method or the codec option.`,
  )
}

/** Most fields pass this test, which spares them a step on the trail. */
function isJsonLeaf(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0)
  return typeof value === 'string' || typeof value === 'boolean' || value === null
}

function childToJson(child: unknown, container: object, step: string | number, trail: Trail): unknown {
  trail.push(container, step)
  const json = toJson(child, trail)
  trail.pop()
  trail.pop()
  return json
}

function itemsToJson(items: unknown[], container: object, trail: Trail): unknown[] {
  let result = items
  for (let index = 0; index < items.length; index++) {
    const item = items[index]
    if (isJsonLeaf(item)) continue
    const json = childToJson(item, container, index, trail)
    if (json === item) continue
    if (result === items) result = items.slice()
    result[index] = json
  }
  return result
}

function fieldsToJson(fields: Fields, container: object, trail: Trail): unknown {
  let result = fields
  let looksLikeMarker = false
  for (const name in fields) {
    if (name === MARKER) looksLikeMarker = true
    const field = fields[name]
    if (isJsonLeaf(field) || !Object.hasOwn(fields, name)) continue
    const json = childToJson(field, container, name, trail)
    if (json === field) continue
    // The spread makes even `__proto__` an own property, so the assignment cannot set a prototype.
    if (result === fields) result = { ...fields }
    result[name] = json
  }
  return looksLikeMarker ? { $cf: 'Object', v: Object.entries(result) } : result
}

/** The ISO text of a duration would balance it: 1,500 milliseconds would come back as 1 second and 500. */
function unitsOf(duration: Temporal.Duration): Fields {
  const used = DURATION_UNITS.filter((unit) => duration[unit] !== 0)
  return used.length === 0 ? { seconds: 0 } : Object.fromEntries(used.map((unit) => [unit, duration[unit]]))
}

function markerOf(value: object, trail: Trail): Marker | undefined {
  if (types.isDate(value)) return { $cf: 'Date', v: Number.isNaN(value.getTime()) ? null : isoOf(value) }
  if (types.isMap(value)) return { $cf: 'Map', v: itemsToJson([...value], value, trail) }
  if (types.isSet(value)) return { $cf: 'Set', v: itemsToJson([...value], value, trail) }
  if (ArrayBuffer.isView(value) || types.isArrayBuffer(value)) {
    return { $cf: bytesTypeOf(value), v: memoryOf(value).toString('base64') }
  }
  const tag = tagOf(value)
  if (tag === undefined || !TEMPORALS.has(tag)) return undefined
  const temporal = value as Temporal.Duration
  return { $cf: tag, v: tag === 'Temporal.Duration' ? unitsOf(temporal) : temporal.toString() }
}

/** Subclasses that carry a time zone override `toISOString`. */
function isoOf(date: Date): string {
  return Date.prototype.toISOString.call(date)
}

/** An instance's own fields. Those that hold functions are its methods. */
function instanceToJson(instance: object, trail: Trail): unknown {
  if (Array.isArray(instance)) return itemsToJson([...instance], instance, trail)
  const fields = Object.entries(instance).filter(([, field]) => typeof field !== 'function')
  if (fields.length === 0 && Object.prototype.toString.call(instance) !== '[object Object]') {
    const hint = types.isPromise(instance) ? 'which needs an await' : 'whose contents are not fields'
    throw refusal(trail, `is ${kindOf(instance)}, ${hint}`)
  }
  return fieldsToJson(Object.fromEntries(fields), instance, trail)
}

function objectToJson(value: object, trail: Trail): unknown {
  if (trail.includes(value)) throw refusal(trail, 'contains itself')
  if (trail.length > 2 * DEEPEST_VALUE) throw refusal(trail, `is nested over ${DEEPEST_VALUE} deep`)
  const prototype: unknown = Object.getPrototypeOf(value)
  if (prototype === Array.prototype && !('toJSON' in value)) return itemsToJson(value as unknown[], value, trail)
  const isPlain = prototype === Object.prototype || prototype === null
  const marker = isPlain ? undefined : markerOf(value, trail)
  if (marker) return marker
  const { toJSON } = value as Fields
  if (typeof toJSON === 'function') {
    const data: unknown = toJSON.call(value)
    // `return this` and `return { ...this }` hand the method back, and it must not be called again.
    if ((data as Fields | null | undefined)?.toJSON === toJSON) return instanceToJson(data as object, trail)
    return childToJson(data, value, 'toJSON()', trail)
  }
  return isPlain ? fieldsToJson(value as Fields, value, trail) : instanceToJson(value, trail)
}

/** Data that `JSON.stringify` keeps whole. Parts that need no marker are the caller's own, not copies. */
export function toJson(value: unknown, trail: Trail): unknown {
  if (isJsonLeaf(value)) return value
  switch (typeof value) {
    case 'object':
      return objectToJson(value!, trail)
    case 'undefined':
      return UNDEFINED
    case 'bigint':
      return { $cf: 'BigInt', v: String(value) }
    case 'number':
      return { $cf: 'Number', v: value === 0 ? '-0' : String(value) }
    default:
      throw refusal(trail, `is ${kindOf(value)}`)
  }
}

import { hash } from 'node:crypto'
import { InputError } from '../base/errors.ts'
import { kindOf } from './options.ts'

/** What names an entry. `42`, `42n` and `'42'` are one key, and the order of properties does not matter. */
export type Key = string | number | bigint | readonly Key[] | { readonly [name: string]: Key }

const LONGEST_ID = 200
const LARGEST_KEY_BYTES = 64 * 1024
const DEEPEST_KEY = 32

/** Everything else is escaped, which leaves `%#[](),=` free to give an id its structure. */
const PLAIN = /^[\w.@+/-]+$/
const NOT_PLAIN = /[^\w.@+/-]/g
const EMPTY_STRING = '%'

/** The bytes that a key may still hold. */
interface Budget {
  left: number
}

function refusal(fault: string): InputError {
  return new InputError(
    `${fault}. A key is a string, a finite number, a bigint, or an array or plain object of those, ` +
      `such as 42, 'ada' or { org: 7, page: 2 }.`,
  )
}

function spend(budget: Budget, bytes: number): void {
  budget.left -= bytes
  if (budget.left < 0) throw refusal('The key is over the limit of 64 KB')
}

/** Escapes UTF-16 code units rather than UTF-8 bytes, in which all lone surrogates would look alike. */
function escapeUnit(unit: string): string {
  const code = unit.charCodeAt(0)
  const hex = code.toString(16).toUpperCase()
  return code < 0x100 ? `%${hex.padStart(2, '0')}` : `%u${hex.padStart(4, '0')}`
}

function textId(text: string, budget: Budget): string {
  spend(budget, text.length)
  if (PLAIN.test(text)) return text
  spend(budget, Buffer.byteLength(text) - text.length)
  return text === '' ? EMPTY_STRING : text.replace(NOT_PLAIN, escapeUnit)
}

/** True also for objects from another realm, and for the prototype-free ones that query parsers make. */
function isPlainObject(value: object): value is Record<string, unknown> {
  const prototype: object | null = Object.getPrototypeOf(value)
  if (prototype === Object.prototype || prototype === null) return true
  // Inherited properties would be left out of the id, so that different keys would collide.
  return Object.getPrototypeOf(prototype) === null && Object.keys(prototype).length === 0
}

function arrayId(parts: unknown[], depth: number, budget: Budget): string {
  spend(budget, parts.length)
  let id = '['
  for (let index = 0; index < parts.length; index++) {
    id += (index === 0 ? '' : ',') + partId(parts[index], depth, budget)
  }
  return `${id}]`
}

function objectId(parts: Record<string, unknown>, depth: number, budget: Budget): string {
  if (Object.getOwnPropertySymbols(parts).length > 0) throw refusal('The key has a property named by a symbol')
  const names = Object.keys(parts)
  spend(budget, names.length)
  if (names.some((name, index) => index > 0 && name < names[index - 1]!)) names.sort()
  let id = '('
  for (let index = 0; index < names.length; index++) {
    const name = names[index]!
    id += `${index === 0 ? '' : ','}${textId(name, budget)}=${partId(parts[name], depth, budget)}`
  }
  return `${id})`
}

function partId(part: unknown, depth: number, budget: Budget): string {
  if (typeof part === 'string') return textId(part, budget)
  if (typeof part === 'bigint' || (typeof part === 'number' && Number.isFinite(part))) {
    const digits = String(part)
    spend(budget, digits.length)
    return digits
  }
  if (typeof part === 'object' && part !== null) {
    if (depth === DEEPEST_KEY) throw refusal(`The key contains itself, or is nested over ${DEEPEST_KEY} deep`)
    if (Array.isArray(part)) return arrayId(part, depth + 1, budget)
    if (isPlainObject(part)) return objectId(part, depth + 1, budget)
  }
  throw refusal(`The key ${depth === 0 ? 'is' : 'holds'} ${typeof part === 'number' ? part : kindOf(part)}`)
}

/**
 * The canonical id of a key, which is the last segment of its Redis key. It is ASCII, never empty, and free of `:{}~`,
 * white space and control characters: `42`, `a%20b`, `[7,news]`, `(org=7,page=2)`, or `#` and a SHA-256 when long.
 */
export function keyId(key: unknown): string {
  if (typeof key === 'number' && Number.isFinite(key)) return `${key}`
  if (typeof key === 'string' && key.length <= LONGEST_ID && PLAIN.test(key)) return key
  const id = partId(key, 0, { left: LARGEST_KEY_BYTES })
  return id.length > LONGEST_ID ? `#${hash('sha256', id, 'base64url')}` : id
}

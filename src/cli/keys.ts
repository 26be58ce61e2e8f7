import type { KeyInput } from '../admin/api-types.ts'
import { InputError, messageOf } from '../base/errors.ts'
import { keyId } from '../values/keys.ts'
import { show } from '../values/options.ts'
import type { KeyOptions } from './options.ts'
import { nameOf, readText } from './text-file.ts'

const LARGEST_FILE_MB = 100
const CSV = /\.csv$/i
/** Both are half of what the admin API takes in one request. */
const BATCH_KEYS = 5000
const BATCH_BYTES = 500_000

/** An integer that a number cannot hold stays exact as its digits, which are the same key. */
function keepDigits(_name: string, value: unknown, context?: { source?: string }): unknown {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? context?.source : value
}

function parseJson(text: string): KeyInput {
  try {
    return JSON.parse(text, keepDigits) as KeyInput
  } catch (cause) {
    throw new InputError('The key is not JSON, such as 42, "ada" or {"org":7,"page":2}.', { cause })
  }
}

/** A key as it was typed on the command line. */
export function parseKey(text: string, { keyJson }: KeyOptions): KeyInput {
  const key = keyJson ? parseJson(text) : text
  keyId(key)
  return key
}

function parseLine(text: string, path: string, { keyJson }: KeyOptions): KeyInput {
  if (keyJson || text.startsWith('"')) return parseKey(text, { keyJson: true })
  // Each of these would otherwise pass for a key that nobody uses, and the real one would be missed.
  const orQuote = 'If the whole line is one key, put it in double quotes.'
  if (/^[[{]/.test(text)) throw new InputError(`It looks like JSON: add --key-json, with one key a line. ${orQuote}`)
  if (/^(#|\/\/|```|sep=.?$)/.test(text)) throw new InputError(`It looks like a comment: remove it. ${orQuote}`)
  if (text.includes('\t') || (CSV.test(path) && /[,;]/.test(text))) {
    throw new InputError(`It has several columns: keep only the one with the keys. ${orQuote}`)
  }
  return parseKey(text, {})
}

/** A spreadsheet writes out the empty cells after a key, and those of an empty row. */
function withoutEmptyCells(row: string): string {
  return row.replace(/(?<![,;\s])[,;\s]+$/, '').replace(/^""$/, '')
}

/** One word above nothing but numbers. */
function hasHeader(keys: KeyInput[]): boolean {
  const isDigits = (key: KeyInput) => typeof key === 'string' && /^\d+$/.test(key)
  return keys.length > 2 && keys.every((key, index) => isDigits(key) === index > 0)
}

/** The keys in a file, one a line. The whole file is checked before any key is used. */
export async function readKeys(path: string, options: KeyOptions): Promise<KeyInput[]> {
  const keys: KeyInput[] = []
  let first = { text: '', line: 0 }
  for (const [index, row] of (await readText(path, LARGEST_FILE_MB)).split('\n').entries()) {
    const text = (CSV.test(path) ? withoutEmptyCells(row) : row).trim()
    if (text === '') continue
    if (keys.length === 0) first = { text, line: index + 1 }
    try {
      keys.push(parseLine(text, path, options))
    } catch (cause) {
      throw new InputError(`Line ${index + 1} of ${nameOf(path)}: ${messageOf(cause)}`, { cause })
    }
  }
  if (!options.keyJson && hasHeader(keys)) {
    throw new InputError(
      `Line ${first.line} of ${nameOf(path)}: ${show(first.text)} looks like a header: remove it. If it is a key, move it down.`,
    )
  }
  return keys
}

/** Cuts keys into parts that each fit one request. */
export function* batches(keys: KeyInput[]): Generator<KeyInput[]> {
  let batch: KeyInput[] = []
  let size = 0
  for (const key of keys) {
    batch.push(key)
    size += Buffer.byteLength(JSON.stringify(key))
    if (batch.length < BATCH_KEYS && size < BATCH_BYTES) continue
    yield batch
    batch = []
    size = 0
  }
  if (batch.length > 0) yield batch
}

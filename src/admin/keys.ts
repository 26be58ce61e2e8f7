import { CacheError, InputError, messageOf } from '../base/errors.ts'
import { currentOf, type Section } from '../cache/entry.ts'
import type { Space } from '../cache/space.ts'
import { readLive, type LiveEntry } from '../cache/walk.ts'
import type { KeyDetail, KeyInput, KeyPage, Role, ShownValue } from './api-types.ts'

/** Values are read this many at a time, since each may have a megabyte. */
const READ_AT_ONCE = 100
const ENOUGH_KEYS = 50
const MOST_SCANS = 50

/** One `SCAN`: the ids that begin with `match`. */
export async function scanIds(space: Space, match: string, cursor: string): Promise<{ ids: string[]; cursor: string }> {
  await space.agree()
  const page = await space.runtime.store.scan(space.start + match, cursor)
  // A longer name that begins with this one leaves a colon in what follows.
  const ids = page.keys.map((key) => key.slice(space.start.length)).filter((id) => !/[:~]/.test(id))
  return { ids: [...new Set(ids)], cursor: page.cursor }
}

export async function* liveAmong(space: Space, ids: string[]): AsyncGenerator<LiveEntry> {
  for (let start = 0; start < ids.length; start += READ_AT_ONCE) {
    const redisKeys = ids.slice(start, start + READ_AT_ONCE).map((id) => space.redisKey(id))
    yield* await readLive(space.runtime, redisKeys)
  }
}

/** A key as JSON can carry it, or `null` if it is a secret. */
export function shownKey(space: Space, key: unknown): KeyInput | null {
  if (space.settings.encrypt) return null
  const isInexact = (part: unknown) =>
    typeof part === 'bigint' || (Number.isInteger(part) && !Number.isSafeInteger(part))
  return JSON.parse(JSON.stringify(key, (_, part: unknown) => (isInexact(part) ? String(part) : part))) as KeyInput
}

/** Does a bounded amount of work, however many keys Redis has. */
export async function keyPage(space: Space, match = '', from = ''): Promise<KeyPage> {
  const keys: KeyPage['keys'] = []
  let cursor = Buffer.from(from, 'base64url').toString()
  for (let scans = 1; ; scans++) {
    const page = await scanIds(space, match, cursor).catch((error: unknown) => {
      if (error instanceof CacheError || from === '') throw error
      throw new InputError('The cursor is not one that this route returned. Leave it out to start anew.', {
        cause: error,
      })
    })
    for await (const { id, key, section } of liveAmong(space, page.ids)) {
      keys.push({ id, key: shownKey(space, key), version: section.version, tags: section.tags.map(([tag]) => tag) })
    }
    cursor = page.cursor
    if (cursor === '') return { keys, cursor: null }
    if (keys.length >= ENOUGH_KEYS || scans === MOST_SCANS)
      return { keys, cursor: Buffer.from(cursor).toString('base64url') }
  }
}

/** What was typed goes through `parseKey`. An array or an object is a key as it is. */
export function parseTyped({ name, settings: { parseKey, encrypt } }: Space, input: KeyInput): unknown {
  if (parseKey === undefined || typeof input === 'object') return input
  try {
    return parseKey(`${input}`)
  } catch (error) {
    throw new InputError(`parseKey of '${name}' refused the key${encrypt ? '.' : `: ${messageOf(error)}`}`, {
      cause: error,
    })
  }
}

/**
 * The keys in the types that the loader knows. `42` and `'42'` name one entry, but a loader that is handed the wrong
 * one may find no row, and every reader would then be told that there is none.
 */
export async function keysForLoader(space: Space, inputs: KeyInput[]): Promise<unknown[]> {
  const keys = inputs.map((input) => parseTyped(space, input))
  const ids = keys.map((key) => space.idOf(key))
  const isOpen = (index: number): boolean =>
    typeof inputs[index] === 'object' || (space.settings.parseKey === undefined && isNumeral(inputs[index]!))

  await space.agree()
  const stored = new Map<string, unknown>()
  for await (const { id, key } of liveAmong(
    space,
    ids.filter((_, index) => isOpen(index)),
  ))
    stored.set(id, key)
  const needsModel = (index: number): boolean =>
    isOpen(index) && typeof keys[index] !== 'object' && !stored.has(ids[index]!)
  const model = keys.some((_, index) => needsModel(index))
    ? (stored.values().next().value ?? (await anyKey(space)))
    : null
  return keys.map((key, index) =>
    needsModel(index) ? like(model, key as string | number, space) : (stored.get(ids[index]!) ?? key),
  )
}

const isNumeral = (input: KeyInput): boolean => typeof input === 'number' || /^(0|-?[1-9]\d*)$/.test(input as string)

/** The key of some entry, even a void one. */
async function anyKey(space: Space): Promise<unknown> {
  for (let scans = 0, cursor = ''; scans < MOST_SCANS && (scans === 0 || cursor !== ''); scans++) {
    const page = await scanIds(space, '', cursor)
    for (const id of page.ids.slice(0, 10)) {
      const section = currentOf((await space.entries.read(space.redisKey(id))).entry, space.settings.schema)
      if (section !== undefined) return space.contents.keyOf(id, section)
    }
    cursor = page.cursor
  }
  return undefined
}

function like(model: unknown, key: string | number, { name }: Space): unknown {
  if (typeof model === 'string') return `${key}`
  if (typeof model === 'bigint' && !`${key}`.includes('.')) return BigInt(key)
  if (typeof key === 'number') return key
  if (typeof model === 'number' && Number.isSafeInteger(Number(key))) return Number(key)
  throw new InputError(
    `There is no telling whether the loader of '${name}' expects this key as a number or as text. ` +
      'Give its definition parseKey: Number, or parseKey: String.',
  )
}

/** All of a key's page but its holders. */
export async function inspectKey(space: Space, key: unknown, role: Role): Promise<Omit<KeyDetail, 'holders'>> {
  const id = space.idOf(key)
  const hidden = space.settings.encrypt ? 'encrypted' : role === 'operator' ? null : 'role'
  const inspection = await space.definition.inspect(key)
  const empty = { cache: space.name, id, entry: null, current: null, previous: null, hidden } as const
  if (inspection === undefined) return empty

  const { entry } = await space.entries.read(space.redisKey(id))
  const show = (section: Section | undefined): ShownValue | null =>
    section === undefined
      ? null
      : { version: section.version, text: hidden ? null : indent(space.contents.textOf(id, section)) }
  const { version, age, ttl, size, tags, stale } = inspection
  const previous = show(space.switcher.previousIn(entry))
  return { ...empty, entry: { version, age, ttl, size, tags, stale }, current: show(space.liveIn(entry)), previous }
}

const indent = (json: string): string => JSON.stringify(JSON.parse(json), null, 2)

import { CorruptEntryError, messageOf } from '../base/errors.ts'
import type { Dated } from '../coherence/marks.ts'
import { Copied, decodeMutable, decodeValue, encodeSecret, encodeValue } from '../values/codec.ts'
import { NONE, type Section } from './entry.ts'
import { Item } from './item.ts'
import { formatRowVersion } from './row-version.ts'
import type { Space } from './space.ts'

const LARGEST_VALUE_BYTES = 1 << 20
/** What an item costs in L1 besides its text, and each of its tags besides theirs. */
const ITEM_BYTES = 256
const TAG_BYTES = 64

/** A value on its way into the cache. */
export interface Draft extends Dated {
  readonly value: unknown
  /** Replaces the definition's TTL. */
  readonly ttl: number | undefined
}

/** An encoded value: the caller's copy, and all of a section but its version and time. */
export interface Packed extends Omit<Section, 'kind' | 'schema' | 'version' | 'storedAt'> {
  readonly item: Item
  /** Its bytes, if it is over the limit and so has no body. */
  readonly oversize: number | undefined
}

/** Turns one cache's values into sections and back. A body is `<key>⇥<value>`, sealed as one if encrypted. */
export class Contents {
  readonly #space: Space

  constructor(space: Space) {
    this.#space = space
  }

  encode(value: unknown): string {
    const { codec } = this.#space.settings
    const encode = this.#space.keyring === undefined ? encodeValue : encodeSecret
    return encode(value === undefined || value === null || codec === undefined ? value : codec.encode(value))
  }

  itemOf(id: string, text: string, { asOf, tags }: Dated): Item {
    const item = new Item(id, this.#decode(text), asOf, tags)
    item.bytes = text.length + ITEM_BYTES
    for (let i = 0; i < tags.length; i++) item.bytes += tags[i]![0].length + TAG_BYTES
    return item
  }

  /** Throws if the value cannot be encoded. `jitter` is the largest share by which its TTL is shortened. */
  pack(key: unknown, id: string, draft: Draft, jitter: number): Packed {
    const { settings, runtime, keyring } = this.#space
    const { value, asOf, tags } = draft
    const absent = value === undefined || value === null
    const text = this.encode(value)
    const item = this.itemOf(id, text, draft)
    let bytes = text.length * 3 > LARGEST_VALUE_BYTES ? Buffer.byteLength(text) : text.length
    for (const [tag] of tags) bytes += tag.length
    const oversize = bytes > LARGEST_VALUE_BYTES ? bytes : undefined
    const body = oversize === undefined && !settings.local ? `${encodeValue(key)}\t${text}` : ''
    const ttl = draft.ttl ?? (absent ? settings.absentTtl : settings.ttl)
    return {
      item,
      oversize,
      asOf,
      tags,
      ttl: Math.ceil(ttl * (1 - jitter * runtime.random())),
      keep: absent ? 0 : Math.max(settings.staleWhileRevalidate, settings.staleIfError),
      rowVersion: absent ? NONE : this.#rowVersionOf(value),
      body: keyring === undefined || body === '' ? body : keyring.seal(body, this.#context(id)),
    }
  }

  sectionOf({ asOf, ttl, keep, rowVersion, tags, body }: Packed, version: number): Section {
    const { settings, runtime } = this.#space
    const storedAt = Math.floor(runtime.view.storeTime())
    return { kind: 'c', schema: settings.schema, version, asOf, storedAt, ttl, keep, rowVersion, tags, body }
  }

  /** `undefined`, and reported, if the section does not decode. */
  unpack(id: string, section: Section, now: number): Item | undefined {
    try {
      return this.date(this.itemOf(id, this.textOf(id, section), section), section, now)
    } catch (error) {
      return this.#report(id, error)
    }
  }

  /** The encoded value. Throws if it cannot be decrypted. */
  textOf(id: string, section: Section): string {
    const body = this.#open(id, section)
    return body.slice(body.indexOf('\t') + 1)
  }

  /** The key as the loader received it, or `undefined` if it does not decode. */
  keyOf(id: string, section: Section): unknown {
    try {
      const body = this.#open(id, section)
      return decodeMutable(body.slice(0, body.indexOf('\t')))
    } catch (error) {
      return this.#report(id, error)
    }
  }

  /** When the section expires or expired, on this instance's clock. Never later than its TTL from now. */
  expiryOf(section: Section, now: number): number {
    const left = section.storedAt + section.ttl - this.#space.runtime.view.storeTime(now)
    return now + Math.min(left, section.kind === 'x' ? 0 : section.ttl)
  }

  /** Gives an item the version and lifetime of the section that holds it. */
  date(item: Item, section: Section, now: number): Item {
    const { refreshAhead, l1 } = this.#space.settings
    item.version = section.version
    item.storedAt = section.storedAt
    item.expiresAt = this.expiryOf(section, now)
    item.heldUntil = Math.min(item.expiresAt + section.keep, now + (l1?.ttl ?? Infinity))
    item.quietUntil = Math.min(item.expiresAt - refreshAhead * section.ttl, item.heldUntil)
    return item
  }

  #rowVersionOf(value: NonNullable<unknown>): string {
    const { rowVersion, name } = this.#space.settings
    return rowVersion === undefined ? NONE : formatRowVersion(rowVersion(value), `The rowVersion of '${name}'`)
  }

  /** An instance of a class may have private state that no freeze reaches, so each caller gets its own. */
  #decode(text: string): unknown {
    const { codec } = this.#space.settings
    if (codec === undefined) return decodeValue(text)
    const data = decodeMutable(text)
    if (data === undefined || data === null) return data
    let first: unknown = codec.decode(data)
    return new Copied(() => {
      const copy: unknown = first ?? codec.decode(decodeMutable(text))
      first = undefined
      return copy
    })
  }

  #open(id: string, { body }: Section): string {
    return this.#space.keyring?.open(body, this.#context(id)) ?? body
  }

  #context(id: string): string {
    return `${this.#space.redisKey(id)} ${this.#space.settings.schema}`
  }

  #report(id: string, error: unknown): undefined {
    const space = this.#space
    // Any other error could quote the value.
    const cause = error instanceof CorruptEntryError ? messageOf(error) : 'Its value does not decode.'
    const options = space.keyring === undefined ? { cause: error } : {}
    space.runtime.events.report(new CorruptEntryError(`${space.redisKey(id)} counts as a miss. ${cause}`, options))
    return undefined
  }
}

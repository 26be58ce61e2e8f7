import { InputError } from '../base/errors.ts'
import type { Keyring } from '../values/encryption.ts'
import { keyId } from '../values/keys.ts'

/** How `adopt` names a key of the old cache. `null` for a function that only other instances have. */
export type OldKey = string | ((key: unknown) => string) | null

/** How one cache's keys become Redis keys. An instance can know this without the definition. */
export class Naming {
  readonly name: string
  /** Present if the cache is encrypted. */
  readonly keyring: Keyring | undefined
  /** Present if the cache adopts old keys. */
  readonly oldKey: OldKey | undefined
  /** Whether some instance may be adopting old keys, even if this one no longer does. */
  fleetAdopts: boolean
  /** What the Redis key of every entry begins with. */
  readonly start: string

  constructor(prefix: string, name: string, keyring: Keyring | undefined, oldKey: OldKey | undefined) {
    this.name = name
    this.keyring = keyring
    this.oldKey = oldKey
    this.fleetAdopts = oldKey !== undefined
    this.start = `${prefix}:${name}:`
  }

  /** Throws for a bad key. */
  idOf(key: unknown): string {
    return this.keyring === undefined ? keyId(key) : this.keyring.hashId(this.name, keyId(key))
  }

  redisKey(id: string): string {
    return this.start + id
  }

  oldKeyOf(key: unknown): string | undefined {
    const { oldKey } = this
    if (typeof oldKey === 'function') return oldKey(key)
    if (typeof oldKey !== 'string') return undefined
    if (typeof key !== 'object') return oldKey.replaceAll('{key}', () => `${key as string}`)
    throw new InputError(`adopt.key of '${this.name}' must be a function, since its keys are arrays or objects.`)
  }
}

/** The cache and id of an entry's Redis key, or `undefined` for any other key. */
export function parseRedisKey(prefix: string, redisKey: string): { cache: string; id: string } | undefined {
  const colon = redisKey.lastIndexOf(':')
  if (colon <= prefix.length || redisKey.includes('~', prefix.length)) return undefined
  return { cache: redisKey.slice(prefix.length + 1, colon), id: redisKey.slice(colon + 1) }
}

import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createSecretKey,
  type KeyObject,
  randomBytes,
  randomFillSync,
} from 'node:crypto'
import { CorruptEntryError, InputError } from '../base/errors.ts'
import { checkOptions, kindOf } from './options.ts'

/** Each secret is 32 random bytes in base64, as `npx cachefence keygen` prints them. */
/** The types admit `process.env.X`. A secret that is not set is refused at once. */
export interface EncryptionOptions {
  /** Hashes the ids. It never rotates, and is the same on every instance. */
  idSecret: string | undefined
  /** The first encrypts, and any of them decrypts. */
  keys: readonly (string | undefined)[]
}

const CIPHER = 'aes-256-gcm'
const FORMAT_VERSION = '1'
const SECRET_BYTES = 32
const NONCE_BYTES = 12
const TAG_BYTES = 16
const KEY_ID_LENGTH = 8
const HEADER_LENGTH = `${FORMAT_VERSION}..`.length + KEY_ID_LENGTH
const SECRET = /^[\w+/-]{43}=?$/

export function generateSecret(): string {
  return randomBytes(SECRET_BYTES).toString('base64')
}

function refusal(fault: string): InputError {
  return new InputError(
    `${fault}. Make each secret with \`npx cachefence keygen\`, and pass them as ` +
      `encryption: { idSecret: process.env.CACHE_ID_SECRET, keys: [process.env.CACHE_KEY] }.`,
  )
}

function parseSecret(value: unknown, what: string): Buffer {
  if (typeof value !== 'string') throw refusal(`encryption.${what} must be a string, not ${kindOf(value)}`)
  const text = value.trim()
  if (!SECRET.test(text)) throw refusal(`encryption.${what} must be ${SECRET_BYTES} bytes in base64 (44 characters)`)
  return Buffer.from(text, 'base64')
}

/** Each purpose gets bytes of its own, so that no secret is used in two ways. */
function derive(secret: Buffer, purpose: string): Buffer {
  return createHmac('sha256', secret).update(`cachefence ${purpose}`).digest()
}

function labelOf(secret: Buffer, purpose: string): string {
  return derive(secret, purpose).toString('base64url').slice(0, KEY_ID_LENGTH)
}

/** Drawn many at a time, since a call for random bytes costs as much as encrypting a row. */
const nonces = Buffer.alloc(256 * NONCE_BYTES)
let noncesUsed = nonces.length

/** Valid until the next call. */
function nextNonce(): Buffer {
  if (noncesUsed === nonces.length) {
    randomFillSync(nonces)
    noncesUsed = 0
  }
  return nonces.subarray(noncesUsed, (noncesUsed += NONCE_BYTES))
}

/** Hashes ids and encrypts values. A sealed text is `1.<key id>.<base64url of nonce, ciphertext and tag>`. */
export class Keyring {
  /** Tells one `idSecret` from another, and reveals nothing of it. */
  readonly fingerprint: string
  readonly #idKey: KeyObject
  readonly #keysByHeader = new Map<string, KeyObject>()
  readonly #sealingHeader: string

  constructor(options: unknown) {
    checkOptions(options, ['idSecret', 'keys'], 'encryption')
    const { idSecret, keys } = (options ?? {}) as Partial<Record<keyof EncryptionOptions, unknown>>
    const idBytes = parseSecret(idSecret, 'idSecret')
    this.fingerprint = labelOf(idBytes, 'fingerprint')
    this.#idKey = createSecretKey(derive(idBytes, 'ids'))
    if (!Array.isArray(keys) || keys.length === 0) throw refusal('encryption.keys must be an array of at least one key')
    for (const [index, key] of keys.entries()) {
      const bytes = parseSecret(key, `keys[${index}]`)
      this.#keysByHeader.set(`${FORMAT_VERSION}.${labelOf(bytes, 'key id')}.`, createSecretKey(derive(bytes, 'values')))
    }
    this.#sealingHeader = this.#keysByHeader.keys().next().value!
  }

  /** One id hashes differently in each scope, so that Redis cannot link a user's entries across caches. */
  hashId(scope: string, id: string): string {
    return createHmac('sha256', this.#idKey).update(`${scope.length}:${scope}:${id}`).digest('base64url')
  }

  /** `context` says where the text belongs, such as its Redis key. Moved elsewhere, it does not open. */
  seal(text: string, context: string): string {
    const header = this.#sealingHeader
    const nonce = nextNonce()
    const cipher = createCipheriv(CIPHER, this.#keysByHeader.get(header)!, nonce).setAAD(Buffer.from(header + context))
    const body = Buffer.concat([nonce, cipher.update(text, 'utf8'), cipher.final(), cipher.getAuthTag()])
    return header + body.toString('base64url')
  }

  open(sealed: string, context: string): string {
    const header = sealed.slice(0, HEADER_LENGTH)
    const key = this.#keysByHeader.get(header)
    if (!key) {
      throw new CorruptEntryError(
        /^1\.[\w-]{8}\.$/.test(header)
          ? `An encrypted value was sealed with an unknown key (${header.slice(2, -1)}). ` +
              'Keep a retired key in encryption.keys until its entries have expired.'
          : 'An encrypted value was altered, or is in an unknown format.',
      )
    }
    const body = Buffer.from(sealed.slice(HEADER_LENGTH), 'base64url')
    try {
      const decipher = createDecipheriv(CIPHER, key, body.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES })
      decipher.setAAD(Buffer.from(header + context)).setAuthTag(body.subarray(-TAG_BYTES))
      const text = decipher.update(body.subarray(NONCE_BYTES, -TAG_BYTES))
      decipher.final()
      return text.toString()
    } catch (cause) {
      throw new CorruptEntryError('An encrypted value was altered, or moved from another key.', { cause })
    }
  }
}

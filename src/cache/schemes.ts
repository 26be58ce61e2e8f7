import { batched } from '../base/batcher.ts'
import { IdSchemeError } from '../base/errors.ts'
import type { Keyring } from '../values/encryption.ts'
import { Naming } from './naming.ts'
import type { Runtime } from './runtime.ts'

const PLAIN = 'plain'
/** Stands for an `adopt.key` that is a function. */
const FUNCTION = 'function'
const LOOKUP_BATCH = 200

const schemeOf = (keyring: Keyring | undefined): string => (keyring ? `hashed ${keyring.fingerprint}` : PLAIN)

function mismatch(cache: string, fleet: string, own: string): IdSchemeError {
  const describe = (scheme: string): string =>
    scheme === PLAIN ? 'plain ids' : `ids ${scheme.replace(' ', ' with idSecret ')}`
  return new IdSchemeError(
    `The fleet stores '${cache}' under ${describe(fleet)}, but this instance would use ${describe(own)}, so ` +
      'invalidations would miss. Give all instances the same encrypt and idSecret. To change either, rename the cache.',
  )
}

/** The fleet's agreement on how each cache names its entries. The first instance of an epoch sets it. */
export class Schemes {
  /**
   * The naming of a cache that this instance has not defined, or `undefined` if nobody has in this epoch. It asks each
   * time, since a deploy may add `adopt` at any moment.
   */
  readonly lookUp: (cache: string) => Promise<Naming | IdSchemeError | undefined>
  readonly #runtime: Runtime

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    this.lookUp = batched(runtime.clock, LOOKUP_BATCH, (caches) => this.#lookUp(caches))
  }

  /** Resolves to the epoch in which the fleet agrees, and whether it has marked the cache's changes from the start. */
  async declare({ name, keyring, oldKey }: Naming): Promise<{ epoch: string; adopts: boolean }> {
    const own = schemeOf(keyring)
    const adopted = oldKey === undefined ? null : typeof oldKey === 'string' ? oldKey : FUNCTION
    const { epoch, values } = await this.#runtime.store.declare([
      [`ids:${name}`, own],
      [`adopt:${name}`, adopted],
      [`adopts:${name}`, String(adopted !== null)],
    ])
    if (values[0] !== own) throw mismatch(name, values[0]!, own)
    return { epoch, adopts: values[2] === 'true' }
  }

  async #lookUp(asked: string[]): Promise<(Naming | IdSchemeError | undefined)[]> {
    const { store, prefix, keyring } = this.#runtime
    const caches = [...new Set(asked)]
    const { values } = await store.declare(
      caches.flatMap((cache) => [[`ids:${cache}`, null] as const, [`adopt:${cache}`, null] as const]),
    )
    const namings = caches.map((cache, index) => {
      const [scheme, adopted] = values.slice(index * 2)
      if (!scheme) return undefined
      if (scheme !== PLAIN && scheme !== schemeOf(keyring)) return mismatch(cache, scheme, schemeOf(keyring))
      const oldKey = adopted === FUNCTION ? null : (adopted ?? undefined)
      return new Naming(prefix, cache, scheme === PLAIN ? undefined : keyring, oldKey)
    })
    return asked.map((cache) => namings[caches.indexOf(cache)])
  }
}

import { spaceOf, type Definition } from '../cache/definition.ts'
import { Item, type Found } from '../cache/item.ts'
import { currentScope } from '../cache/scope.ts'

const NOTHING: Found = { item: new Item('', undefined), source: 'none', stale: false }

/**
 * Comes before every use of sessions or codes in Redis, and counts as a read, so that no CDN keeps a response that
 * holds a new token or the fruit of a one-time code.
 *
 * Resolves once Redis's time is known, and this instance is known to hash ids as the fleet does. With another
 * `idSecret` a revocation would find nothing to end, and succeed.
 */
export async function agree(definition: Definition<any, any, any>): Promise<void> {
  const space = spaceOf(definition)
  currentScope()?.note(space, NOTHING)
  space.runtime.checkOpen()
  await space.agree()
}

import { spaceOf, type Definition } from '../cache/definition.ts'

/**
 * Resolves once Redis's time is known, and this instance is known to hash ids as the fleet does. With another
 * `idSecret` a revocation would find nothing to end, and succeed.
 */
export async function agree(definition: Definition<any, any, any>): Promise<void> {
  const space = spaceOf(definition)
  space.runtime.checkOpen()
  await space.agree()
}

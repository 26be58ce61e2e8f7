import { ignore } from '../base/async.ts'
import { InputError, ValueTooLargeError } from '../base/errors.ts'
import { parseDuration } from '../values/duration.ts'
import { checkTags } from '../values/options.ts'
import { checkLoader } from './bulk.ts'
import { checkChange, type Change } from './changes.ts'
import type { Packed } from './contents.ts'
import { copyKey } from '../values/key-shape.ts'
import type { Space } from './space.ts'
import type { Outcome } from './switcher.ts'
import type { ChangeOptions, SetOptions } from './types.ts'

const CHANGE_OPTIONS = ['confirm', 'meta']
const SET_OPTIONS = ['ttl', 'tags', ...CHANGE_OPTIONS]

type Replace = (key: unknown, id: string, confirm: boolean) => Promise<Outcome>

/** What `set`, `refresh`, `rollback` and `expire` share around their step in the switcher. */
async function replace(
  space: Space,
  action: Change['action'],
  key: unknown,
  options: ChangeOptions | undefined,
  step: Replace,
): Promise<{ version: number }> {
  checkChange(options, action === 'set' ? SET_OPTIONS : CHANGE_OPTIONS, action)
  const id = space.idOf(key)
  const change: Change = { action, cache: space.name, ids: [id], count: 1, meta: options?.meta }
  return space.runtime.changes.run(change, async () => {
    const { section, previous, version = 0 } = await step(copyKey(key), id, options?.confirm !== false)
    if (section !== undefined) change.version = section.version
    change.previousVersion = previous?.version
    return { version: section?.version ?? version }
  })
}

export async function refresh(space: Space, key: unknown, options?: ChangeOptions): Promise<{ version: number }> {
  checkLoader(space, 'refresh')
  const { runtime, name } = space
  return replace(space, 'refresh', key, options, (ownKey, id, confirm) => {
    // `close()` does not wait for a loader, but must not leave the old value standing.
    const forget = runtime.onClose(
      () => void runtime.invalidator.invalidate({ cache: name, keys: [ownKey] }, {}, true).catch(ignore),
    )
    return space.switcher.refresh(ownKey, id, confirm, false).finally(forget)
  })
}

export function rollback(space: Space, key: unknown, options?: ChangeOptions): Promise<{ version: number }> {
  return replace(space, 'rollback', key, options, (...args) => space.switcher.rollback(...args))
}

export async function expire(space: Space, key: unknown, options?: ChangeOptions): Promise<void> {
  await replace(space, 'expire', key, options, (...args) => space.switcher.expire(...args))
}

export async function set(space: Space, givenKey: unknown, value: unknown, options?: SetOptions): Promise<void> {
  const { name, settings, contents, source } = space
  if (space.loads && settings.rowVersion === undefined) {
    throw new InputError(
      `'${name}' has a loader, so set needs rowVersion, such as (row) => row.version, to tell which of two writes ` +
        'is the later. Without one, use invalidate, refresh or write.',
    )
  }
  await replace(space, 'set', givenKey, options, (key, id, confirm) => {
    const ttl = options?.ttl === undefined ? undefined : parseDuration(options.ttl, 'ttl of set')
    const names = [...new Set([...checkTags(options?.tags ?? []), ...source.tagsOf(key, value)])]
    const tagsAt = (asOf: number): Packed['tags'] => names.map((tag) => [tag, asOf])
    const packed = contents.pack(key, id, { value, asOf: 0, tags: tagsAt(0), ttl }, 0)
    if (packed.oversize !== undefined) {
      space.stats.tooLarge++
      throw new ValueTooLargeError(`The value for '${name}' has ${packed.oversize} bytes, over the limit of 1 MB.`)
    }
    return space.switcher.set(key, id, (asOf) => ({ ...packed, asOf, tags: tagsAt(asOf) }), confirm)
  })
}

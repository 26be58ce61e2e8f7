import { openApi } from '../api.ts'
import { parseKey } from '../keys.ts'
import type { ChangeOptions, KeyOptions } from '../options.ts'
import { line, print } from '../output.ts'

export async function run(options: ChangeOptions & KeyOptions, name: string, key: string): Promise<void> {
  const body = { key: parseKey(key, options), reason: options.reason }
  const done = await openApi(options).call('POST /api/caches/:name/rollback', { name, body })
  print(
    options,
    done,
    line(`Rolled back ${name} ${key}. Every instance now serves the previous value, as version ${done.version}.`),
  )
}

import { InputError } from '../../base/errors.ts'
import { openApi } from '../api.ts'
import { confirm } from '../confirm.ts'
import { finish, jobSummary } from '../job.ts'
import { parseKey } from '../keys.ts'
import type { ChangeOptions, KeyOptions } from '../options.ts'
import { line, print } from '../output.ts'

type Options = ChangeOptions & KeyOptions & { all?: boolean; tag?: string[] }

export async function run(options: Options, name?: string, key?: string): Promise<void> {
  const { reason, all, tag: [tag, ...moreTags] = [] } = options
  const oneKey = name !== undefined && key !== undefined && !all && tag === undefined
  const oneCache = name !== undefined && key === undefined && all
  const oneTag = name === undefined && tag !== undefined && moreTags.length === 0
  if (!oneKey && !oneCache && !oneTag) {
    throw new InputError(
      'Name one key, one cache or one tag: `refresh shop:product 42`, `refresh shop:product --all` or `refresh --tag org:7`.',
    )
  }
  const api = openApi(options)
  if (oneKey) {
    const done = await api.call('POST /api/caches/:name/refresh', {
      name,
      body: { key: parseKey(key, options), reason },
    })
    return print(options, done, line(`Refreshed ${name} ${key}. Every instance now serves version ${done.version}.`))
  }

  await confirm(options, `load every entry ${oneCache ? `of ${name}` : `tagged ${tag}`} again, at ${api.where}`)
  const started = oneCache
    ? await api.call('POST /api/caches/:name/refresh-all', { name, body: { reason } })
    : await api.call('POST /api/tags/refresh', { body: { tag: tag!, reason } })
  const job = await finish(api, started)
  print(options, job, ...jobSummary(job))
}

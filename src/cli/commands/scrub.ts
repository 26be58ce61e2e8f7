import type { ScrubReport } from '../../store/redis/scrub.ts'
import { openApi } from '../api.ts'
import { confirm } from '../confirm.ts'
import { EXIT } from '../exit.ts'
import { usesApi } from '../fleet.ts'
import { finish, jobSummary } from '../job.ts'
import type { ChangeOptions } from '../options.ts'
import { print, state, table } from '../output.ts'

const plan = (where: string): string => `have every Redis server fork and rewrite its files, at ${where}`

async function onRedis(options: ChangeOptions): Promise<ScrubReport> {
  const [{ openDirect }, { ScrubError }] = await Promise.all([
    import('../direct.ts'),
    import('../../store/redis/scrub.ts'),
  ])
  await using fleet = await openDirect(options)
  await confirm(options, plan(fleet.where))
  return await fleet
    .audited('scrub', () => fleet.cache.scrub())
    .catch((error: unknown) => {
      if (error instanceof ScrubError) return error.report
      throw error
    })
}

export async function run(options: ChangeOptions): Promise<void> {
  if (usesApi(options)) {
    const api = openApi(options)
    await confirm(options, plan(api.where))
    const job = await finish(api, await api.call('POST /api/scrub', { body: { reason: options.reason } }))
    return print(options, job, ...jobSummary(job))
  }
  const report = await onRedis(options)
  const rows = report.nodes.map(({ address, role, aof, rdb, problems }) => [
    address,
    role,
    state(aof),
    state(rdb),
    problems.join(' '),
  ])
  print(options, report, table(['SERVER', 'ROLE', 'APPEND-ONLY FILE', 'SNAPSHOT', 'PROBLEMS'], rows))
  if (!report.complete) process.exitCode = EXIT.failed
}

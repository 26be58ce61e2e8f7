import { BulkRefreshError, messageOf, StoreError } from '../base/errors.ts'
import type { Notice } from '../coherence/announcer.ts'
import { outdatingClear, tagMark } from '../coherence/marks.ts'
import { Bulk, checkBulk, checkLoader } from './bulk.ts'
import type { Change } from './changes.ts'
import type { Section } from './entry.ts'
import type { Target } from './invalidator.ts'
import type { Runtime } from './runtime.ts'
import type { Space } from './space.ts'
import type { BulkOptions, BulkReport } from './types.ts'
import { readLive, scanKeys } from './walk.ts'

/** An entry built from another is only new once that one is, so each pass may free one more level. */
const MOST_PASSES = 4

/** What a bulk refresh covers. */
interface Sweep {
  target: Target
  pages(): AsyncIterable<string[]>
  /** The position from which a section's part in this dates, or `undefined` if it has none. */
  dateOf(section: Section): number | undefined
  /** The notice that voids what dates from before a position. Before 0, it voids nothing. */
  outdate(before: number, epoch: string): Notice
}

export async function refreshAll(space: Space, options: BulkOptions | undefined): Promise<BulkReport> {
  const { runtime, name } = space
  checkLoader(space, 'refreshAll')
  return run(runtime, { action: 'refreshAll', cache: name, meta: options?.meta }, options, {
    target: { cache: name },
    pages: () => scanKeys(runtime, name),
    dateOf: (section) => section.asOf,
    outdate: (before, epoch) => ({ clear: [outdatingClear(name, epoch), before] }),
  })
}

export async function refreshTag(runtime: Runtime, tag: string, options: BulkOptions | undefined): Promise<BulkReport> {
  return run(runtime, { action: 'refreshTag', tags: [tag], meta: options?.meta }, options, {
    target: { tags: [tag] },
    pages: () => runtime.tagIndex.walk(tag),
    dateOf: (section) => section.tags.find(([own]) => own === tag)?.[1],
    outdate: (before) => ({ mark: tagMark(tag, before) }),
  })
}

/**
 * First a record that voids nothing: once it is confirmed, any load that begins dates from its position or later. Then
 * every older entry is refreshed. Last, what is still older is voided, which covers whatever the walk could not see.
 */
function run(runtime: Runtime, change: Change, options: BulkOptions | undefined, sweep: Sweep): Promise<BulkReport> {
  const { announcer, invalidator, view, changes } = runtime
  checkBulk(options, change.action)
  return changes.run(change, async () => {
    const bulk = new Bulk(options)
    const { report } = bulk
    let start
    try {
      await view.sync()
      start = await announcer.announce(sweep.outdate(0, view.epoch), true)
      await view.sync()
      await refreshOlder(runtime, bulk, sweep, start.position)
      options?.signal?.throwIfAborted()
    } catch (cause) {
      await bulk.drained()
      if (!(cause instanceof StoreError) && options?.signal?.aborted !== true) throw cause
      const message = `${change.action} stopped after ${report.loaded} keys, and voided nothing: ${messageOf(cause)}`
      throw new BulkRefreshError(message, report.failures, { cause })
    } finally {
      change.count = report.loaded
    }
    if (report.failed > 0) {
      const cause = report.failures[0]!.error
      const message = `${change.action} could not refresh ${report.failed} keys, and voided nothing: ${messageOf(cause)}`
      throw new BulkRefreshError(message, report.failures, { cause })
    }
    await changes
      .track(announcer.announce(sweep.outdate(start.position, start.epoch), true))
      .catch((error: unknown) => {
        throw invalidator.owe(sweep.target, {}, error)
      })
    return report
  })
}

async function refreshOlder(runtime: Runtime, bulk: Bulk, sweep: Sweep, position: number): Promise<void> {
  const isOld = (section: Section | undefined): boolean => ((section && sweep.dateOf(section)) ?? Infinity) < position
  const underWay = new Set<string>()
  for (let pass = 1, again = true; again && pass <= MOST_PASSES && bulk.report.failed === 0; pass++) {
    again = false
    for await (const page of sweep.pages()) {
      const redisKeys = [...new Set(page).difference(underWay)]
      for (const { space, id, key, section } of await readLive(runtime, redisKeys)) {
        if (!isOld(section) || !space.loads) {
          if (pass === 1 && sweep.dateOf(section) !== undefined) bulk.count(space, 'skipped')
          continue
        }
        const redisKey = space.redisKey(id)
        // A failure's key ends up in an error, and so in logs.
        await bulk.start(space, space.keyring ? id : key, async () => {
          underWay.add(redisKey)
          const outcome = await space.switcher.refresh(key, id, false, true).finally(() => underWay.delete(redisKey))
          again ||= isOld(outcome.section)
          return true
        })
      }
    }
    await bulk.drained()
  }
}

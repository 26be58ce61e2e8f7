import { randomBytes } from 'node:crypto'
import { FeedError } from '../feed.ts'
import type { Follower } from '../follower.ts'
import type { Pump } from '../pump.ts'
import type { Catalog } from './catalog.ts'
import type { Address, Select, Session } from './connection.ts'
import { parseLsn } from './pgoutput.ts'
import { coverageOf, replacePublication, type Coverage } from './publication.ts'
import { dropSlot, releasedSlotsOf } from './slot.ts'

export interface Position {
  /** The cluster and its timeline. In another, the same number is another place. */
  system: string
  lsn: string
  /** Of the tables and the publication, as they were when the caches were last right. */
  shapes: Catalog['shapes']
  publication: string | undefined
}

export interface Plan extends Address {
  follower: Follower<Position>
  family: string
  /** The user's own, which is never altered. */
  publication: string | undefined
}

/** Readies the publication and the slot, and clears whatever may have changed unseen since `saved`. */
export async function prepare(
  plan: Plan,
  select: Select,
  sender: Session,
  pump: Pump<Position, number>,
  catalog: Catalog,
  saved: Position | undefined,
): Promise<{ slot: string; start: Position; coverage: Coverage }> {
  const { feed, mapping } = plan.follower
  const name = plan.family + mapping.fingerprint
  // An embedded cache ends with its process, and so does its slot.
  const temporary = feed.runtime.redis === undefined
  const slot = temporary ? plan.family + randomBytes(6).toString('hex') : name
  const [existing] = await releasedSlotsOf(select, slot, feed.clock)
  if (existing?.reader != null) {
    throw new FeedError(
      `The slot ${slot} is in use by process ${existing.reader}. That passes within 10 s after a takeover. ` +
        `If a fleet with another Redis follows this database too, give one of the feeds another name.`,
    )
  }
  let coverage = await coverageOf(select, plan.publication ?? name, catalog)
  if (!plan.publication && (coverage.revision === undefined || coverage.missing.length > 0 || coverage.surplus)) {
    await replacePublication(select, name, catalog)
    coverage = await coverageOf(select, name, catalog)
  }
  const [identity] = await sender.select<{ systemid: string; timeline: number; xlogpos: string }>('IDENTIFY_SYSTEM')
  const current = {
    system: `${identity!.systemid}/${identity!.timeline}`,
    shapes: catalog.shapes,
    publication: coverage.revision,
  }

  // A slot is told only of saved positions. If it is further on, it was made anew or read by someone else.
  // If the log ends before the position, the server was restored from a copy, and would skip the commits up to there.
  const intact =
    saved &&
    existing?.confirmed &&
    parseLsn(existing.confirmed) <= parseLsn(saved.lsn) &&
    parseLsn(saved.lsn) <= parseLsn(identity!.xlogpos)
  if (intact && saved.system === current.system && saved.publication === current.publication) {
    const altered = mapping.tables.filter(({ label }) => saved.shapes[label] !== current.shapes[label])
    pump.changes().clear(altered, 'a schema change')
    return { slot, start: { ...current, lsn: saved.lsn }, coverage }
  }

  // An altered publication needs a new slot too: transactions that were open at the time still go by the old one.
  await dropSlot(select, slot)
  const [made] = await sender.select<{ consistent_point: string }>(
    `CREATE_REPLICATION_SLOT ${slot} ${temporary ? 'TEMPORARY' : ''} LOGICAL pgoutput NOEXPORT_SNAPSHOT`,
  )
  // Commits from before the slot's start are covered by the clear, so they have to be visible first.
  const [marker] = await select<{ xid: string }>('SELECT pg_current_xact_id()::text AS xid')
  await pump.until(
    async () => (await select('SELECT WHERE pg_snapshot_xmin(pg_current_snapshot()) > $1', [marker!.xid])).length > 0,
  )
  pump.changes().clear(mapping.tables, 'no position to resume from')
  return { slot, start: { ...current, lsn: made!.consistent_point }, coverage }
}

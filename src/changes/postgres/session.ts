import { randomBytes } from 'node:crypto'
import { escapeIdentifier } from 'pg'
import { FeedError } from '../feed.ts'
import type { Follower } from '../follower.ts'
import { Pump } from '../pump.ts'
import { readCatalog, type Catalog } from './catalog.ts'
import { connect, type Address, type Select, type Session } from './connection.ts'
import { Decoder, formatLsn, parseLsn, statusUpdate } from './pgoutput.ts'
import { coverageOf, createStatement, replacePublication, type Coverage } from './publication.ts'
import { dropSlot, dropSlotAndPublication, showsAll, slotsOf } from './slot.ts'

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

/** What `pg` has, and does not declare, for the two-way copy mode that replication runs in. */
interface CopyConnection {
  sendCopyFromChunk(chunk: Buffer): void
}

const CONTROL_TIMEOUT_MS = 30_000
const LARGE_SLOT_BYTES = 1024 ** 3
const ABANDONED_AFTER_MS = 60_000
// The timeout frees the slot of a follower that froze. The rest makes values read the same on every server.
const SETTINGS = `SET wal_sender_timeout = '10s'; SET statement_timeout = 0; SET client_encoding = 'UTF8';
  SET DateStyle = 'ISO'; SET TimeZone = 'UTC'; SET bytea_output = 'hex'`

/** Follows over one pair of connections, until one fails or a mapped table changes its shape. */
export async function runSession(plan: Plan, saved: Position | undefined, signal: AbortSignal): Promise<void> {
  const { feed, mapping } = plan.follower
  using pump = new Pump<Position, number>(feed, signal)
  using control = await connect(plan, pump.signal, { query_timeout: CONTROL_TIMEOUT_MS })
  using sender = await connect(plan, pump.signal, { replication: 'database' })
  const { select } = control
  await sender.select(SETTINGS)

  const publication = plan.publication ?? plan.family + mapping.fingerprint
  const catalog = await readCatalog(select, mapping)
  const { slot, start, coverage } = await prepare(plan, select, sender, pump, catalog, saved)
  const blind = [...catalog.blind, ...coverage.missing.flatMap((oid) => catalog.byOid.get(oid)!)]
  if (coverage.missing.length > 0) catalog.problems.push(uncovered(publication, catalog, coverage))
  pump.reach(start)

  let acknowledged = 0n
  const copy = sender.client.connection as unknown as CopyConnection
  const answer = (wantsReply: boolean): void => copy.sendCopyFromChunk(statusUpdate(acknowledged, wantsReply))
  const streaming = Promise.withResolvers<void>()
  const receive = receiver(pump, catalog, start, () => answer(false))
  sender.client.connection.once('replicationStart', streaming.resolve).on('copyData', receive)
  const names = escapeIdentifier(publication).replaceAll(`'`, `''`)
  sender
    .select(`START_REPLICATION SLOT ${slot} LOGICAL ${start.lsn} (proto_version '1', publication_names '${names}')`)
    .then(() => pump.fail(new FeedError('PostgreSQL ended the stream.')), pump.fail)
  await pump.guard(streaming.promise)

  const watchSlots = slotWatcher(plan, select, slot)
  await plan.follower.run(pump, {
    label: (position) => position.lsn,
    pause: () => void sender.client.connection.stream.pause(),
    resume: () => void sender.client.connection.stream.resume(),
    async visible(xids) {
      const [row] = await select<{ snapshot: string }>('SELECT pg_current_snapshot()::text AS snapshot')
      return showsAll(row!.snapshot, xids)
    },
    async beat(position) {
      acknowledged = parseLsn(position.lsn)
      answer(true)
      await watchSlots()
      for (const problem of catalog.problems)
        feed.sink.alert('feed-setup', `Whole caches are being cleared. ${problem}`)
      if (blind.length > 0) pump.changes().clear(blind, 'the table is not published')
      const now = await readCatalog(select, mapping)
      const covered = await coverageOf(select, publication, now)
      if (JSON.stringify([now.shapes, covered]) !== JSON.stringify([catalog.shapes, coverage])) pump.finish()
    },
  })
}

export function uncovered(publication: string, catalog: Catalog, { missing }: Coverage): string {
  const tables = missing.map((oid) => catalog.publishable.get(oid)).join(', ')
  return (
    `The publication '${publication}' must hold every change, row and column of ${tables}, ` +
    `without publish_via_partition_root. Make it like this: ${createStatement(publication, catalog)}`
  )
}

/** Readies the publication and the slot, and clears whatever may have changed unseen since `saved`. */
async function prepare(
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
  const existing = (await slotsOf(select, slot))[0]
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
  const [identity] = await sender.select<{ systemid: string; timeline: number }>('IDENTIFY_SYSTEM')
  const current = {
    system: `${identity!.systemid}/${identity!.timeline}`,
    shapes: catalog.shapes,
    publication: coverage.revision,
  }

  // A slot is told only of saved positions. If it is further on, it was made anew or read by someone else.
  const intact = saved && existing?.confirmed && parseLsn(existing.confirmed) <= parseLsn(saved.lsn)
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

function receiver(pump: Pump<Position, number>, { byOid }: Catalog, start: Position, answer: () => void) {
  const decoder = new Decoder()
  let reached = parseLsn(start.lsn)
  let inTransaction = false
  const reach = (lsn: bigint): void => {
    if (lsn > reached) pump.reach({ ...start, lsn: formatLsn((reached = lsn)) })
  }
  const handle = (chunk: Buffer): void => {
    const message = decoder.decode(chunk)
    switch (message?.type) {
      case 'begin':
        inTransaction = true
        return pump.begin(message.xid, message.time)
      case 'row':
        // A relation that is not known belongs to a newer catalog, which will clear its table.
        for (const table of byOid.get(message.oid) ?? []) pump.changes().row(table, message.before, message.after)
        return
      case 'truncate':
        return pump.changes().clear(
          message.oids.flatMap((oid) => byOid.get(oid) ?? []),
          'TRUNCATE',
        )
      case 'commit':
        inTransaction = false
        return reach(message.lsn)
      case 'keepalive':
        if (message.reply) answer()
        // Without this, a slot whose tables are idle would keep the log of all the others.
        if (!inTransaction) reach(message.lsn)
        return
      default:
    }
  }
  return ({ chunk }: { chunk: Buffer }): void => {
    pump.heard()
    try {
      handle(chunk)
    } catch (error) {
      pump.fail(error)
    }
  }
}

/** Reports the slot's size, and drops the slots that earlier mappings of this feed have left behind. */
function slotWatcher({ follower: { feed }, family }: Plan, select: Select, own: string): () => Promise<void> {
  let idleSince = new Map<string, number>()
  return async () => {
    const slots = await slotsOf(select, family)
    const now = feed.clock.now()
    feed.slotBytes = slots.find((slot) => slot.name === own)?.bytes
    for (const { name, bytes } of slots.filter((slot) => slot.bytes > LARGE_SLOT_BYTES)) {
      feed.sink.alert(
        'feed-slot-size',
        `The slot ${name} keeps ${Math.round(bytes / 2 ** 20)} MB of write-ahead log.`,
        name,
      )
    }
    const idle = feed.runtime.redis === undefined ? [] : slots.filter((slot) => slot.reader === null)
    idleSince = new Map(idle.map(({ name }) => [name, idleSince.get(name) ?? now]))
    for (const [name, since] of idleSince) {
      if (now - since > ABANDONED_AFTER_MS) await dropSlotAndPublication(select, name).catch(feed.runtime.events.report)
    }
  }
}

import { show, type Select } from './connection.ts'

/** A place in the binlog. */
export interface Place {
  file: string
  offset: number
}

/** A transaction: the place just after its first event, and its GTID. */
export interface Ticket extends Place {
  gtid: string
}

/** Whether readers see these transactions. It is asked with the same list until they do. */
type Visible = (tickets: Ticket[]) => Promise<boolean>

/** One group of commits waits for a replica, and the next is already in the binlog. */
const GROUPS_IN_FLIGHT = 2
const PROGRESS = [
  'binlog_snapshot_file',
  'binlog_snapshot_position',
  'binlog_group_commits',
  'rpl_semi_sync_master_wait_sessions',
]

/** MySQL adds a GTID to `gtid_executed` once the storage engine has committed it. */
export function mysqlVisibility(select: Select): Visible {
  return async (tickets) => {
    const gtids = tickets.map((ticket) => ticket.gtid).filter(Boolean)
    const [row] = await select<{ seen: number }>('SELECT GTID_SUBSET(?, @@GLOBAL.gtid_executed) AS seen', [
      gtids.join(),
    ])
    return Number(row!.seen) === 1
  }
}

/**
 * MariaDB's snapshot position moves over a transaction once the storage engine has committed it. But a new binlog file,
 * and the checkpoint that follows, also move it over commits that still wait for a semi-synchronous replica. So while
 * any commit waits, those that were in flight at the first look have to end as well.
 */
export function mariadbVisibility(select: Select): Visible {
  const firstLook = new WeakMap<Ticket[], number>()
  return async (tickets) => {
    const [{ end, groups, waiting }, last] = [await readProgress(select), tickets.at(-1)!]
    const groupsSince = groups - firstLook.getOrInsert(tickets, groups)
    const passed = end.file === last.file ? end.offset >= last.offset : numberOf(end.file) > numberOf(last.file)
    return passed && (!waiting || groupsSince >= GROUPS_IN_FLIGHT)
  }
}

/** How far MariaDB has come with its commits. */
export async function readProgress(select: Select): Promise<{ end: Place; groups: number; waiting: boolean }> {
  const status = await show(select, 'STATUS', PROGRESS)
  return {
    end: { file: status.binlog_snapshot_file!, offset: Number(status.binlog_snapshot_position) },
    groups: Number(status.binlog_group_commits),
    waiting: Number(status.rpl_semi_sync_master_wait_sessions) > 0,
  }
}

function numberOf(file: string): number {
  return Number(file.slice(file.lastIndexOf('.') + 1))
}

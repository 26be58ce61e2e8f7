import { InputError } from '../../base/errors.ts'
import { errnoOf, type Select } from './connection.ts'

/** A place in the binlog. */
export interface Place {
  file: string
  offset: number
}

/** A transaction: the place just after its first event, and its GTID. */
export interface Ticket extends Place {
  gtid: string
}

export interface Server {
  mariadb: boolean
  /** Tells this server from the one that replaces it in a failover. */
  id: string
  /** The database of the URL. */
  database: string | null
  /** Where to begin without a saved position. */
  end: Place
  /** The databases that the binlog holds alone, and those that it leaves out. */
  only: string[]
  except: string[]
  /** Settings that stand in the way of an exact invalidation, each with its fix. */
  problems: string[]
}

const ACCESS_DENIED = 1227
const PARSE_ERROR = 1064
const WANTED: Record<string, string> = {
  binlog_format: 'ROW',
  binlog_row_image: 'FULL',
  binlog_row_metadata: 'FULL',
  // MySQL alone has these.
  gtid_mode: 'ON',
  binlog_transaction_compression: 'OFF',
  binlog_row_value_options: '',
}
const OTHERS = [
  'version',
  'log_bin',
  'server_id',
  'server_uuid',
  'read_only',
  'log_slave_updates',
  'log_replica_updates',
]

export function replicationDenied(account: string, cause?: unknown): InputError {
  const grantee = account.replace(/^(.*)@(.*)$/, `'$1'@'$2'`)
  return new InputError(
    `The account may not read the binlog. Run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${grantee}; or use the outbox.`,
    { cause },
  )
}

export async function readServer(select: Select): Promise<Server & { account: string }> {
  const names = [...Object.keys(WANTED), ...OTHERS]
  const settings = await show(select, 'SHOW GLOBAL VARIABLES WHERE Variable_name IN (?)', [names])
  if (settings.log_bin !== 'ON') {
    throw new InputError('The binlog is off. Start the server with log_bin, server_id = 1 and binlog_format = ROW.')
  }
  if (settings.binlog_row_metadata === undefined) {
    throw new InputError('Following needs MariaDB 10.5 or MySQL 8.0, or later. On older ones, use the outbox.')
  }
  const problems = Object.entries(WANTED)
    .filter(([name, wanted]) => (settings[name] ?? wanted) !== wanted)
    .map(
      ([name, wanted]) =>
        `${name} is ${settings[name]}. Set ${name} = '${wanted}' with SET GLOBAL, and in the server's file.`,
    )
  if (settings.read_only !== 'OFF' && (settings.log_replica_updates ?? settings.log_slave_updates) === 'OFF') {
    problems.push(
      `This replica does not log what it replicates. Give the primary's URL, or set log_slave_updates = ON.`,
    )
  }

  const mariadb = /mariadb/i.test(settings.version!)
  const [session] = await select<{ account: string; db: string | null }>(
    'SELECT CURRENT_USER() AS account, DATABASE() AS db',
  )
  const status = await binlogStatus(select).catch((cause: unknown) => {
    throw errnoOf(cause) === ACCESS_DENIED ? replicationDenied(session!.account, cause) : cause
  })
  return {
    mariadb,
    id: settings.server_uuid ?? settings.server_id!,
    account: session!.account,
    database: session!.db,
    end: mariadb ? await visibleEnd(select) : { file: status.File, offset: Number(status.Position) },
    only: status.Binlog_Do_DB.split(',').filter(Boolean),
    except: status.Binlog_Ignore_DB.split(',').filter(Boolean),
    problems,
  }
}

/**
 * Whether readers see these transactions. MariaDB's snapshot position moves over whole transactions once the storage
 * engine has committed them, and MySQL adds a GTID to `gtid_executed` at that point.
 */
export async function areVisible(select: Select, { mariadb }: Server, tickets: Ticket[]): Promise<boolean> {
  if (mariadb) {
    const [end, last] = [await visibleEnd(select), tickets.at(-1)!]
    return end.file === last.file ? end.offset >= last.offset : numberOf(end.file) > numberOf(last.file)
  }
  const gtids = tickets.map((ticket) => ticket.gtid).filter(Boolean)
  const [row] = await select<{ seen: number }>('SELECT GTID_SUBSET(?, @@GLOBAL.gtid_executed) AS seen', [gtids.join()])
  return Number(row!.seen) === 1
}

async function visibleEnd(select: Select): Promise<Place> {
  const status = await show(select, `SHOW STATUS LIKE 'binlog_snapshot_%'`)
  return { file: status.binlog_snapshot_file!, offset: Number(status.binlog_snapshot_position) }
}

async function binlogStatus(select: Select) {
  type Status = Record<'File' | 'Position' | 'Binlog_Do_DB' | 'Binlog_Ignore_DB', string>
  const [status] = await select<Status>('SHOW MASTER STATUS').catch((error: unknown) => {
    // MySQL 8.4 knows it by this name alone.
    if (errnoOf(error) === PARSE_ERROR) return select<Status>('SHOW BINARY LOG STATUS')
    throw error
  })
  return status!
}

async function show(
  select: Select,
  statement: string,
  values?: unknown[],
): Promise<Record<string, string | undefined>> {
  const rows = await select<{ Variable_name: string; Value: string }>(statement, values)
  return Object.fromEntries(rows.map((row) => [row.Variable_name.toLowerCase(), row.Value]))
}

function numberOf(file: string): number {
  return Number(file.slice(file.lastIndexOf('.') + 1))
}

import { InputError } from '../../base/errors.ts'
import { errnoOf, show, type Select } from './connection.ts'
import { readProgress, type Place } from './visibility.ts'

export interface Server {
  mariadb: boolean
  /** Tells this server from the one that replaces it in a failover. */
  id: string
  account: string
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

export async function readServer(select: Select): Promise<Server> {
  const settings = await show(select, 'GLOBAL VARIABLES', [...Object.keys(WANTED), ...OTHERS])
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
    end: mariadb ? (await readProgress(select)).end : { file: status.File, offset: Number(status.Position) },
    only: status.Binlog_Do_DB.split(',').filter(Boolean),
    except: status.Binlog_Ignore_DB.split(',').filter(Boolean),
    problems,
  }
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

import { InputError } from '../../base/errors.ts'
import type { Select } from './connection.ts'

interface Server {
  database: string
  version: number
  walLevel: string
  standby: boolean
  synchronous: string
}

/** Refuses a server that cannot be followed, and resolves to the name of the database. */
export async function checkServer(select: Select): Promise<string> {
  const [server] = await select<Server>(
    `SELECT current_database() AS database, current_setting('server_version_num')::int AS version,
      current_setting('wal_level') AS "walLevel", pg_is_in_recovery() AS standby,
      current_setting('synchronous_standby_names') AS synchronous`,
  )
  const { database, version, walLevel, standby, synchronous } = server!
  if (version < 130_000) throw new InputError('Following needs PostgreSQL 13 or later. On older ones, use the outbox.')
  if (standby) throw new InputError('This PostgreSQL is a standby. Give the URL of the primary.')
  // A commit would wait for the follower's answer, which waits for the commit.
  if (synchronous.includes('*')) {
    throw new InputError(
      `With '*' in synchronous_standby_names, the follower would count as a standby and hold up commits. ` +
        `List the standbys by name, or use the outbox.`,
    )
  }
  if (walLevel === 'logical') return database
  throw new InputError(`wal_level is '${walLevel}'. Run ALTER SYSTEM SET wal_level = logical; and restart PostgreSQL.`)
}

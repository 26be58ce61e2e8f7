import { sleep, systemClock } from '../base/clock.ts'
import { CacheError, InputError } from '../base/errors.ts'
import { driverOf } from './drivers.ts'
import type { Database, Dialect, Driver, SqliteDatabase, SqlValue, Transaction } from './drivers.ts'

/** Runs the library's own statements, which write each value as `?` in every dialect. */
export interface Sql {
  readonly dialect: Dialect
  run(statement: string, values?: SqlValue[]): Promise<void>
  /** Drivers give a `BIGINT` as a number, a bigint or a string. */
  select<Row>(statement: string, values?: SqlValue[]): Promise<Row[]>
}

export type Statement = [text: string, values: SqlValue[]]

const SQLITE_POLL_MS = 2
const SQLITE_PATIENCE_MS = 10_000

/**
 * Runs statements on their own, so that they see committed rows alone and no rollback undoes them.
 * That is why it takes a pool: a single connection may be inside a transaction at any moment.
 */
export function sqlOf(db: Database): Sql {
  const driver = driverOf(db)
  if (!driver || ('pool' in driver && !driver.pool)) {
    throw new InputError(
      `db must be a pool of pg or mysql2, a node:sqlite database, or { dialect, query } for an ORM` +
        `${driver ? ', but it is a single connection' : ''}. Example: db: new pg.Pool({ connectionString })`,
    )
  }
  return runner(driver.dialect, (statement, values) =>
    driver.kind === 'sqlite'
      ? betweenTransactions(driver.handle, () => send(driver, statement, values))
      : send(driver, statement, values),
  )
}

/** Runs statements inside the caller's transaction. On SQLite each runs before its call returns. */
export function sqlIn(transaction: Transaction, dialect: Dialect): Sql {
  const driver = driverOf(typeof transaction === 'function' ? { dialect, query: transaction } : transaction)
  if (driver?.dialect !== dialect || ('pool' in driver && driver.pool)) {
    throw new InputError(
      `Expected the ${dialect} connection that holds the transaction (not its pool), or a function that runs a ` +
        `statement in it. Example: (sql, values) => manager.query(sql, values)`,
    )
  }
  return runner(dialect, (statement, values) => send(driver, statement, values))
}

/** Checks a table name that goes into a statement as it is. */
export function checkTableName(name: unknown, example: string): string {
  if (typeof name === 'string' && /^([a-z_]\w{0,62}\.)?[a-z_]\w{0,62}$/i.test(name)) return name
  throw new InputError(
    `table must be letters, digits and underscores, with an optional schema in front. Example: table: '${example}'`,
  )
}

/** Runs `task` while no transaction is open on SQLite's one connection, with no gap between the look and the task. */
export async function betweenTransactions<Result>(db: SqliteDatabase, task: () => Result): Promise<Awaited<Result>> {
  const deadline = systemClock.now() + SQLITE_PATIENCE_MS
  while (db.isTransaction) {
    if (systemClock.now() > deadline) {
      throw new CacheError(`A transaction has kept the SQLite connection busy for ${SQLITE_PATIENCE_MS / 1000} s.`)
    }
    await sleep(systemClock, SQLITE_POLL_MS)
  }
  return await task()
}

function runner(dialect: Dialect, query: (statement: string, values: SqlValue[]) => unknown): Sql {
  return {
    dialect,
    run: async (statement, values = []) => void (await query(statement, values)),
    select: async <Row>(statement: string, values: SqlValue[] = []) => rowsOf(await query(statement, values)) as Row[],
  }
}

/** On SQLite it runs the statement, or throws, before it returns. */
export function send(driver: Driver, statement: string, values: SqlValue[]): unknown {
  if (driver.kind === 'sqlite') return driver.handle.prepare(statement).all(...values)
  // mysql2's `query` escapes values itself, and wrongly under NO_BACKSLASH_ESCAPES. `execute` sends them apart.
  if (driver.kind === 'mysql2' && values.length > 0) return driver.handle.execute(statement, values)
  let count = 0
  const text = driver.dialect === 'postgres' ? statement.replaceAll('?', () => `$${++count}`) : statement
  return driver.handle.query(text, values)
}

function rowsOf(result: unknown): unknown[] {
  if (Array.isArray(result)) return Array.isArray(result[0]) ? result[0] : result
  const rows = (result as { rows?: unknown } | null | undefined)?.rows
  if (Array.isArray(rows)) return rows
  throw new InputError(
    'db.query must resolve to the rows of a SELECT. Example: query: (sql, values) => dataSource.query(sql, values)',
  )
}

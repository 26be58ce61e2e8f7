import { types } from 'node:util'
import { ignore } from '../base/async.ts'
import { CacheError, InputError } from '../base/errors.ts'
import { driverOf } from './drivers.ts'
import type { Database, Dialect, Driver, Transaction } from './drivers.ts'
import { betweenTransactions, send, sqlIn, type Statement } from './sql.ts'

type Work<Result> = (transaction: Transaction) => Result | PromiseLike<Result>
type Last = () => Statement | undefined

/** Runs `work`, then the statement that `last` gives, in a transaction of `db`. It rolls back if either fails. */
export async function inTransaction<Result>(db: Database, work: Work<Result>, last: Last): Promise<Result> {
  const driver = driverOf(db)
  const bodyOn = (connection: Transaction) => async (): Promise<Result> => {
    const result = await work(connection)
    const statement = last()
    if (statement) await sqlIn(connection, driver!.dialect).run(...statement)
    return result
  }
  switch (driver?.kind) {
    case 'pg': {
      const client = await driver.handle.connect()
      let broken = false
      const discard = (): void => void (broken = true)
      // The pool does not listen to a client that it has handed out, so a lost connection would end the process.
      client.on('error', discard)
      const run = async (statement: string): Promise<void> => {
        const { command } = (await client.query(statement, [])) as { command?: string }
        // PostgreSQL answers COMMIT with ROLLBACK, and no error, if `work` swallowed a failed statement.
        if (command !== statement) throw new CacheError('The transaction was rolled back: a statement in it failed.')
      }
      try {
        await run('BEGIN')
        return await finish(bodyOn(client), run, discard)
      } finally {
        client.off('error', discard)
        client.release(broken)
      }
    }
    case 'mysql2': {
      const connection = await driver.handle.getConnection()
      const run = (statement: string): Promise<unknown> => connection.query(statement)
      try {
        await run('BEGIN')
        return await finish(bodyOn(connection), run, () => connection.destroy())
      } finally {
        connection.release()
      }
    }
    case 'sqlite':
      return betweenTransactions(driver.handle, () => withoutPause(driver, work, last))
    default:
      throw new InputError(
        `With an ORM, use its own transaction. Example: const entry = await orm.transaction((tx) => ` +
          `outbox.add((sql, values) => tx.query(sql, values), targets)); await entry.send()`,
      )
  }
}

async function finish<Result>(
  body: () => Promise<Result>,
  run: (statement: string) => unknown,
  discardConnection: () => void,
): Promise<Result> {
  try {
    const result = await body()
    await run('COMMIT')
    return result
  } catch (error) {
    await Promise.try(run, 'ROLLBACK').catch(discardConnection)
    throw error
  }
}

/**
 * SQLite's one connection is the loaders' too, so nothing else may run between the begin and the end:
 *
 *   A changes a row, and awaits.       B misses, loads the changed row and caches it.       A rolls back.
 */
function withoutPause<Result>(driver: Driver & { kind: 'sqlite' }, work: Work<Result>, last: Last): Result {
  send(driver, 'BEGIN IMMEDIATE', [])
  try {
    const result = work(driver.handle)
    if (types.isPromise(result)) result.catch(ignore)
    // An ORM's query is no promise, and would run only after the commit, when its `then` is called.
    if (typeof (result as Partial<PromiseLike<Result>> | undefined)?.then === 'function') throw mustNotAwait()
    const statement = last()
    if (statement) send(driver, ...statement)
    send(driver, 'COMMIT', [])
    return result as Result
  } finally {
    if (driver.handle.isTransaction) send(driver, 'ROLLBACK', [])
  }
}

/** Refuses an async `callback` on SQLite before it has done anything. */
export function checkCallback(callback: unknown, dialect: Dialect): void {
  if (dialect === 'sqlite' && types.isAsyncFunction(callback)) throw mustNotAwait()
}

function mustNotAwait(): InputError {
  return new InputError(
    'On SQLite the callback of transaction must not be async or return a promise, since other requests would see ' +
      'its uncommitted rows. Await before or after it. Example: await outbox.transaction((db, invalidate) => { … })',
  )
}

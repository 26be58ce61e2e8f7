import { CacheError, InputError } from '../base/errors.ts'
import { driverOf } from './drivers.ts'
import type { Database, Transaction } from './drivers.ts'
import { betweenTransactions } from './sql.ts'

type Work<Result> = (transaction: Transaction) => Result | PromiseLike<Result>

/** Runs `work` in a transaction of `db`, which commits if it resolves and rolls back if it throws. */
export async function inTransaction<Result>(db: Database, work: Work<Result>): Promise<Result> {
  const driver = driverOf(db)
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
        return await finish(client, work, run, discard)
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
        return await finish(connection, work, run, () => connection.destroy())
      } finally {
        connection.release()
      }
    }
    case 'sqlite': {
      const run = (statement: string): unknown => driver.handle.prepare(statement).all()
      await betweenTransactions(driver.handle, () => run('BEGIN IMMEDIATE'))
      return finish(driver.handle, work, run, () => {})
    }
    default:
      throw new InputError(
        `With an ORM, use its own transaction. Example: const entry = await orm.transaction((tx) => ` +
          `outbox.add((sql, values) => tx.query(sql, values), targets)); await entry.send()`,
      )
  }
}

async function finish<Result>(
  transaction: Transaction,
  work: Work<Result>,
  run: (statement: string) => unknown,
  discardConnection: () => void,
): Promise<Result> {
  try {
    const result = await work(transaction)
    await run('COMMIT')
    return result
  } catch (error) {
    await Promise.try(run, 'ROLLBACK').catch(discardConnection)
    throw error
  }
}

import { ClosedError, InputError, messageOf, WriteNotConfirmedError } from '../../base/errors.ts'
import type { Database, Dialect, Transaction } from '../../sql/drivers.ts'
import { sqlIn, type Statement } from '../../sql/sql.ts'
import { checkCallback, inTransaction } from '../../sql/transaction.ts'
import { checkOptions, show } from '../../values/options.ts'
import { checkTarget, type Target } from '../batch.ts'
import type { Feed, FeedEvent } from '../feed.ts'
import type { Mapping } from '../mapping.ts'
import type { RawRow } from '../row.ts'
import type { Relay } from './relay.ts'
import type { OutboxRow, OutboxTable } from './table.ts'

/** A target, or a row of a table in `tables`. For an update, give the old row and the new one. */
export type OutboxItem = Target | { table: string; row: RawRow }

/** An invalidation that was written in a transaction. */
export interface OutboxEntry {
  /** Call it after the commit. Resolves once the invalidation is confirmed. After a rollback it does nothing. */
  send(): Promise<void>
}

export interface Parts {
  feed: Feed
  db: Database
  dialect: Dialect
  table: OutboxTable
  relay: Relay
  mapping: Mapping | undefined
}

/** `Connection` is what the transactions of the database run on. */
export class Outbox<Connection = Transaction> implements Feed {
  readonly name: string
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.name = parts.feed.name
    this.#parts = parts
  }

  /**
   * Runs `work` in a transaction, commits, and resolves once all that `work` passed to `invalidate` is confirmed.
   * On SQLite, `work` must be synchronous.
   *
   * @example
   * await outbox.transaction(async (db, invalidate) => {
   *   await db.query('UPDATE users SET name = $1 WHERE id = $2', ['Ada', 42])
   *   invalidate({ cache: 'user:profile', key: 42 })
   * })
   */
  async transaction<Result>(
    work: (connection: Connection, invalidate: (items: OutboxItem | readonly OutboxItem[]) => void) => Result,
  ): Promise<Awaited<Result>> {
    const { db, dialect, table, relay } = this.#open()
    checkCallback(work, dialect)
    const targets: Target[][] = []
    let row: OutboxRow | undefined
    let ended = false
    const invalidate = (items: OutboxItem | readonly OutboxItem[]): void => {
      if (ended)
        throw new InputError('invalidate was called after its transaction. Await all work inside the callback.')
      targets.push(this.#targetsOf(items))
    }
    const insertion = (): Statement | undefined => {
      ended = true
      return targets.length === 0 ? undefined : table.insertionOf((row = table.rowOf(targets.flat())))
    }
    const working = inTransaction(db, (connection) => work(connection as Connection, invalidate), insertion)
    const result = await working.finally(() => (ended = true))
    if (row) {
      await relay.send([row]).catch((cause: unknown) => {
        const message = `The transaction is committed, and the relay will send its invalidation. ${messageOf(cause)}`
        throw new WriteNotConfirmedError(message, result, { cause })
      })
    }
    return result
  }

  /** Writes an invalidation in the caller's own transaction, on its connection or through an ORM's function. */
  async add(transaction: Transaction, items: OutboxItem | readonly OutboxItem[]): Promise<OutboxEntry> {
    const { dialect, table, relay } = this.#open()
    const row = table.rowOf(this.#targetsOf(items))
    // On SQLite the row is written before this call returns, so that it lies inside a synchronous transaction.
    await sqlIn(transaction, dialect).run(...table.insertionOf(row))
    return { send: () => relay.sendIfCommitted(row) }
  }

  status(): FeedEvent {
    return this.#parts.feed.status()
  }

  close(): Promise<void> {
    return this.#parts.feed.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #open(): Parts {
    if (this.status().state === 'closed') throw new ClosedError(`The outbox '${this.name}' is closed.`)
    return this.#parts
  }

  #targetsOf(items: OutboxItem | readonly OutboxItem[]): Target[] {
    return [items].flat().flatMap((item) => {
      if (typeof item !== 'object' || item === null || !('table' in item)) return checkTarget(item)
      checkOptions(item, ['table', 'row'], 'an invalidation')
      const table = this.#parts.mapping?.tables.find(({ label }) => label === item.table)
      if (!table || typeof item.row !== 'object' || item.row === null) {
        throw new InputError(
          `${show(item.table)} needs a row, and rules in the outbox's tables. Example: { table: 'users', row: { id: 42 } }`,
        )
      }
      return table.targetsOf(item.row, (cause) => {
        throw new InputError(`A row of ${table.label} cannot be mapped: ${messageOf(cause)}.`, { cause })
      })
    })
  }
}

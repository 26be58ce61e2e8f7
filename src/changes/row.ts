import { CacheError } from '../base/errors.ts'

/** A row as a source has it. `undefined` stands for a value that the source does not know. */
export type RawRow = Readonly<Record<string, unknown>>

/** A row as a rule's function sees it: each value as exact text, or `null`. */
export type Row = Readonly<Record<string, string | null>>

/** The change does not say what a column held. */
export class UnknownColumnError extends CacheError {
  override name = 'UnknownColumnError'

  constructor(column: string) {
    super(`the change does not hold the column ${column}`)
  }
}

/** A column as text, so that an id keeps every digit and reads the same from every source. */
export function textAt(row: RawRow, column: string): string | null {
  const value = Object.hasOwn(row, column) ? row[column] : undefined
  if (typeof value === 'string' || value === null) return value
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value)
  if (value instanceof Uint8Array) return value.toHex()
  // Which text a `Date` stands for depends on the column's type and on a time zone.
  if (value === undefined || value instanceof Date) throw new UnknownColumnError(column)
  return JSON.stringify(value)
}

/** Calls a user's function. It fails if the function read an unknown column, even if it caught the error. */
export function withRow<Result>(row: RawRow, task: (row: Row) => Result): Result {
  let failure: unknown
  const view = new Proxy({ ...row } as Row, {
    get(_, column) {
      if (typeof column === 'symbol' || column === 'toJSON') return undefined
      try {
        return textAt(row, column)
      } catch (error) {
        throw (failure = error)
      }
    },
  })
  const result = task(view)
  if (failure) throw failure as Error
  return result
}

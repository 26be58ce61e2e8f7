export type Dialect = 'postgres' | 'mysql' | 'sqlite'

export type SqlValue = string | number | null

/** A `Client`, `PoolClient` or `Pool` of `pg`. */
interface PgQueryable {
  query(text: string, values: any[]): Promise<{ rows: any[] }>
}

export interface PgPool<Client extends PgQueryable = PgQueryable> extends PgQueryable {
  readonly totalCount: number
  connect(): Promise<Client & PgCheckedOut>
}

interface PgCheckedOut {
  release(destroy?: boolean): void
  on(event: 'error', listener: () => void): unknown
  off(event: 'error', listener: () => void): unknown
}

/** A connection or pool of `mysql2/promise`. */
interface MysqlQueryable {
  query(sql: string, values?: any): Promise<any>
  execute(sql: string, values?: any): Promise<any>
}

interface MysqlPool<Connection extends MysqlQueryable = MysqlQueryable> extends MysqlQueryable {
  getConnection(): Promise<Connection & { release(): void; destroy(): void }>
}

/** A connection or pool of `mysql2`'s callback API. */
interface MysqlCallbacks {
  promise(): MysqlQueryable
}

/** A `DatabaseSync` of `node:sqlite`. */
export interface SqliteDatabase {
  readonly isTransaction: boolean
  prepare(sql: string): { all(...values: SqlValue[]): unknown[] }
}

/**
 * Runs one statement through an ORM, and resolves to its rows, to `{ rows }` or to `[rows, fields]`.
 * Placeholders are the dialect's own: `$1` for PostgreSQL, and `?` otherwise.
 */
export type QueryFunction = (sql: string, values: SqlValue[]) => unknown

/** An ORM. `query` must run on the primary, outside any transaction. */
export interface CustomDatabase {
  dialect: Dialect
  query: QueryFunction
}

/** Where statements that belong to no transaction run. */
export type Database = PgPool | MysqlPool | MysqlCallbacks | SqliteDatabase | CustomDatabase

/** The connection that holds the caller's open transaction. */
export type Transaction = PgQueryable | MysqlQueryable | MysqlCallbacks | SqliteDatabase | QueryFunction

export type Driver =
  | { kind: 'pg'; dialect: 'postgres'; pool: boolean; handle: PgPool }
  | { kind: 'mysql2'; dialect: 'mysql'; pool: boolean; handle: MysqlPool }
  | { kind: 'sqlite'; dialect: 'sqlite'; handle: SqliteDatabase }
  | { kind: 'custom'; dialect: Dialect; handle: CustomDatabase }

const DIALECTS: readonly unknown[] = ['postgres', 'mysql', 'sqlite']

/** Tells the drivers apart by shape, since none of them may be imported. */
export function driverOf(given: unknown): Driver | undefined {
  const handle = Object(given) as PgPool & MysqlPool & MysqlCallbacks & SqliteDatabase & CustomDatabase
  const has = (method: string): boolean => typeof Reflect.get(handle, method) === 'function'
  if (has('query') && DIALECTS.includes(handle.dialect)) return { kind: 'custom', dialect: handle.dialect, handle }
  if (has('promise') && has('execute')) return driverOf(handle.promise())
  if (has('execute') && has('format')) return { kind: 'mysql2', dialect: 'mysql', pool: has('getConnection'), handle }
  if (has('prepare') && 'isTransaction' in handle) return { kind: 'sqlite', dialect: 'sqlite', handle }
  if (has('query') && has('connect') && (has('escapeLiteral') || 'totalCount' in handle)) {
    return { kind: 'pg', dialect: 'postgres', pool: 'totalCount' in handle, handle }
  }
  return undefined
}

import { InputError } from '../base/errors.ts'
import type { Database } from './drivers.ts'

export interface OpenDatabase {
  db: Database
  close(): Promise<void>
}

const POOL_SIZE = 4

/** Opens a `postgres:`, `mysql:`, `mariadb:` or `sqlite:` URL, and loads only the driver that it needs. */
export async function connectDatabase(url: string): Promise<OpenDatabase> {
  switch (typeof url === 'string' && /^\w+(?=:)/.exec(url)?.[0].toLowerCase()) {
    case 'postgres':
    case 'postgresql': {
      const { Pool } = await import('pg')
      const db = new Pool({ connectionString: url, max: POOL_SIZE, connectionTimeoutMillis: 10_000 })
      // The pool replaces an idle connection that broke, and the next statement reports any lasting trouble.
      db.on('error', () => {})
      return { db, close: () => db.end() }
    }
    case 'mysql':
    case 'mariadb': {
      const { createPool } = await import('mysql2/promise')
      const db = createPool({ uri: url, connectionLimit: POOL_SIZE })
      return { db, close: () => db.end() }
    }
    case 'sqlite': {
      const { DatabaseSync } = await import('node:sqlite')
      const db = new DatabaseSync(url.replace(/^\w+:(\/\/)?/, ''), { timeout: 5000 })
      return { db, close: async () => db.close() }
    }
    default:
      throw new InputError(
        `A database URL starts with postgres:, mysql:, mariadb: or sqlite:. Example: 'postgres://app@localhost/shop'`,
      )
  }
}

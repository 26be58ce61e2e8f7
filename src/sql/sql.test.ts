import { DatabaseSync } from 'node:sqlite'
import { createPool } from 'mysql2'
import { afterAll, describe, expect, test } from 'vitest'
import { startMariadb } from '../../test/support/mariadb.ts'
import { startPostgres } from '../../test/support/postgres.ts'
import { InputError } from '../base/errors.ts'
import { checkTableName, sqlIn, sqlOf } from './sql.ts'
import { inTransaction } from './transaction.ts'

const stack = new AsyncDisposableStack()
afterAll(() => stack.disposeAsync())
const [postgresServer, mariadbServer] = await Promise.all([startPostgres(), startMariadb()])
const postgres = stack.use(await stack.use(postgresServer).database())
const mariadb = stack.use(await stack.use(mariadbServer).database())
const callbackPool = stack.adopt(createPool(mariadb.url), (pool) => pool.promise().end())
const AWKWARD = `it's a \\' ? $1 😀`
let tables = 0

async function newTable(sql) {
  const table = `notes${++tables}`
  await sql.run(`CREATE TABLE ${table} (id INT PRIMARY KEY, body TEXT)`)
  return table
}

const drivers = { pg: postgres.pool, mysql2: mariadb.pool, callbackPool, sqlite: new DatabaseSync(':memory:') }
const orms = {
  'an ORM that gives rows': { dialect: 'postgres', query: (text, values) => postgres.query(text, values) },
  'an ORM that gives { rows }': { dialect: 'postgres', query: (text, values) => postgres.pool.query(text, values) },
  'an ORM that gives [rows, fields]': { dialect: 'mysql', query: (text, values) => mariadb.pool.query(text, values) },
}

test.each(Object.entries({ ...drivers, ...orms }))('values stay values with %s', async (_, db) => {
  const sql = sqlOf(db)
  const table = await newTable(sql)
  expect(await sql.select(`SELECT * FROM ${table}`)).toEqual([])
  await sql.run(`INSERT INTO ${table} VALUES (?, ?), (?, ?)`, [1, AWKWARD, 2, null])
  expect(await sql.select(`SELECT * FROM ${table} WHERE id > ? ORDER BY id`, [0])).toEqual([
    { id: 1, body: AWKWARD },
    { id: 2, body: null },
  ])
})

describe.each(Object.entries(drivers))('a transaction of %s', (_, db) => {
  test('commits, or rolls back and passes the error on', async () => {
    const sql = sqlOf(db)
    const table = await newTable(sql)
    const insertion = (id) => [`INSERT INTO ${table} (id) VALUES (?)`, [id]]
    const insert = (id) => (tx) => {
      const inserted = sqlIn(tx, sql.dialect).run(...insertion(id))
      return sql.dialect === 'sqlite' ? 'done' : inserted.then(() => 'done')
    }
    const failure = new Error('no')
    const fail = () => {
      throw failure
    }
    expect(await inTransaction(db, insert(1), () => insertion(2))).toBe('done')
    await expect(inTransaction(db, insert(3), fail)).rejects.toBe(failure)
    expect(await sql.select(`SELECT id FROM ${table} ORDER BY id`)).toEqual([{ id: 1 }, { id: 2 }])
  })
})

test('a PostgreSQL transaction that swallowed an error does not pass for committed', async () => {
  const work = (tx) => tx.query('SELECT 1 / 0').catch(() => 'ignored')
  await expect(inTransaction(postgres.pool, work, () => {})).rejects.toThrow('rolled back')
})

test('SQLite statements stay out of an open transaction', async () => {
  const db = new DatabaseSync(':memory:')
  const table = await newTable(sqlOf(db))
  db.exec(`BEGIN; INSERT INTO ${table} (id) VALUES (1)`)
  const rows = sqlOf(db).select(`SELECT * FROM ${table}`)
  db.exec('ROLLBACK')
  expect(await rows).toEqual([])
})

test('a pool and a connection cannot be mixed up', async () => {
  using client = Object.assign(await postgres.pool.connect(), { [Symbol.dispose]: () => client.release() })
  expect(() => sqlOf(client)).toThrow('single connection')
  expect(() => sqlOf(undefined)).toThrow(InputError)
  expect(() => sqlIn(postgres.pool, 'postgres')).toThrow('not its pool')
  expect(() => sqlIn(mariadb.pool, 'mysql')).toThrow('not its pool')
  expect(() => sqlIn(client, 'mysql')).toThrow(InputError)
  await expect(sqlOf({ dialect: 'mysql', query: () => {} }).select('SELECT 1')).rejects.toThrow('must resolve to')
})

test('a table name cannot carry SQL', () => {
  expect(checkTableName('app.outbox_1', 'x')).toBe('app.outbox_1')
  expect(() => checkTableName('a; DROP TABLE b', 'x')).toThrow(InputError)
})

import { escapeId } from 'mysql2'
import type { MappedTable, Mapping } from '../mapping.ts'
import { errnoOf, type Select } from './connection.ts'
import type { Server } from './server.ts'

/** A foreign key with an action. InnoDB carries it out on the child, and the binlog shows only the parent's row. */
interface Cascade {
  child: Watched
  onDelete: boolean
  /** The parent's columns whose change reaches the child. */
  onUpdate: string[]
}

/** A mapped table, or one whose changes cascade to a mapped one. */
export interface Watched {
  schema: string
  name: string
  mapped: MappedTable[]
  cascades: Cascade[]
  /** MariaDB's own types, which the binlog shows as plain bytes. */
  opaque: [column: string, type: string][]
}

export interface Schema {
  /** By `keyOf`. */
  tables: Map<string, Watched>
  /** Mapped tables whose changes may not all be seen. */
  blind: Set<MappedTable>
  problems: string[]
}

const NAME = '`(?:[^`]|``)+`'
const NAMES = `${NAME}(?:, ?${NAME})*`
const FOREIGN_KEY = new RegExp(
  `^  CONSTRAINT ${NAME} FOREIGN KEY \\(${NAMES}\\) REFERENCES (${NAME}(?:\\.${NAME})?) \\((${NAMES})\\)(.*)$`,
  'gm',
)
const OPAQUE_TYPES = new Set(['uuid', 'inet4', 'inet6'])
const [TABLE_DENIED, NO_SUCH_TABLE, NO_SUCH_DATABASE] = [1142, 1146, 1049]

export const keyOf = (schema: string, name: string): string => `${schema}\0${name}`

/** The mapped tables that a change of `table` may reach through `cascade` and on from there. */
export function reachedBy(cascade: Cascade, seen = new Set<Watched>()): MappedTable[] {
  const { child } = cascade
  if (seen.has(child)) return []
  seen.add(child)
  return [...child.mapped, ...child.cascades.flatMap((next) => reachedBy(next, seen))]
}

export async function readSchema(select: Select, server: Server, mapping: Mapping): Promise<Schema> {
  // Fixes how SHOW CREATE TABLE quotes. The foreign keys in information_schema are hidden from a read-only account.
  await select(`SET SESSION sql_mode = '', sql_quote_show_create = 1`)
  const result: Schema = { tables: new Map(), blind: new Set(), problems: [] }
  const columnsOf = new Map<Watched, string[]>()
  const unseen: Watched[] = []

  const watch = async (givenSchema: string, givenName: string): Promise<Watched> => {
    const columns = await select<Record<'db' | 'tab' | 'name' | 'type', string>>(
      `SELECT TABLE_SCHEMA AS db, TABLE_NAME AS tab, COLUMN_NAME AS name, DATA_TYPE AS type
      FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION`,
      [givenSchema, givenName],
    )
    const { db: schema = givenSchema, tab: name = givenName } = columns[0] ?? {}
    const known = result.tables.get(keyOf(schema, name))
    if (known) return known
    const opaque = columns
      .filter(({ type }) => OPAQUE_TYPES.has(type))
      .map(({ name, type }): [string, string] => [name, type])
    const table: Watched = { schema, name, mapped: [], cascades: [], opaque }
    result.tables.set(keyOf(schema, name), table)
    if (columns.length > 0)
      columnsOf.set(
        table,
        columns.map((column) => column.name),
      )

    const { definition = '', problem, blind } = await define(select, server, table)
    if (problem !== undefined) result.problems.push(problem)
    if (blind) unseen.push(table)
    for (const [, target, referenced, actions] of definition.matchAll(FOREIGN_KEY)) {
      const onDelete = /ON DELETE (CASCADE|SET)/.test(actions!)
      const onUpdate = /ON UPDATE (CASCADE|SET)/.test(actions!) ? unquote(referenced!) : []
      if (!onDelete && onUpdate.length === 0) continue
      const [parentName, parentSchema = schema] = unquote(target!).reverse()
      const parent = await watch(parentSchema, parentName!)
      parent.cascades.push({ child: table, onDelete, onUpdate })
    }
    return table
  }

  for (const mapped of mapping.tables) {
    const schema = mapped.schema ?? server.database
    if (schema === null) {
      result.problems.push(
        `The table ${mapped.label} is in no database. End the URL with /shop, or write 'shop.${mapped.name}'.`,
      )
      continue
    }
    const table = await watch(schema, mapped.name)
    table.mapped.push(mapped)
    if (columnsOf.has(table)) result.problems.push(...mapped.missingColumns(columnsOf.get(table)!))
  }
  result.blind = new Set(unseen.flatMap((child) => reachedBy({ child, onDelete: true, onUpdate: [] })))
  return result
}

async function define(
  select: Select,
  { only, except }: Server,
  { schema, name }: Watched,
): Promise<{ definition?: string; problem?: string; blind?: true }> {
  const quoted = `${escapeId(schema, true)}.${escapeId(name, true)}`
  if (only.length > 0 ? !only.includes(schema) : except.includes(schema)) {
    return {
      problem: `The binlog leaves out the database ${schema}. Change binlog_do_db or binlog_ignore_db.`,
      blind: true,
    }
  }
  try {
    const [row] = await select<{ 'Create Table'?: string }>(`SHOW CREATE TABLE ${quoted}`)
    const definition = row!['Create Table']
    if (definition !== undefined) return { definition }
    return { problem: `${quoted} is a view, whose changes are not logged. Map the tables behind it.`, blind: true }
  } catch (error) {
    const errno = errnoOf(error)
    if (errno === NO_SUCH_TABLE || errno === NO_SUCH_DATABASE) {
      return { problem: `There is no table ${quoted}. Write its name in its exact case, as 'users' or 'shop.users'.` }
    }
    if (errno !== TABLE_DENIED) throw error
    return {
      problem: `The foreign keys of ${quoted} cannot be read. Check its name, and GRANT SELECT ON ${quoted}.`,
      blind: true,
    }
  }
}

function unquote(names: string): string[] {
  return names.match(new RegExp(NAME, 'g'))!.map((name) => name.slice(1, -1).replaceAll('``', '`'))
}

import { escapeId } from 'mysql2'
import { errnoOf, type Select } from './connection.ts'
import type { Server } from './server.ts'

/** A foreign key with an action. */
interface ForeignKey {
  schema: string
  name: string
  onDelete: boolean
  /** The parent's columns whose change reaches the child, in lower case. */
  onUpdate: string[]
}

interface Definition {
  foreignKeys?: ForeignKey[]
  /** In a system-versioned table, a delete is logged as a change to this column. */
  rowEnd?: string | undefined
  problem?: string
  /** The table may change unseen. */
  blind?: true
}

const NAME = '`(?:[^`]|``)+`'
const NAMES = `${NAME}(?:, ?${NAME})*`
const FOREIGN_KEY = new RegExp(
  `^  CONSTRAINT ${NAME} FOREIGN KEY \\(${NAMES}\\) REFERENCES (${NAME}(?:\\.${NAME})?) \\((${NAMES})\\)(.*)$`,
  'gm',
)
const VERSIONED = /^\) .*\bWITH SYSTEM VERSIONING\b/m
const PERIOD = new RegExp(`^  PERIOD FOR SYSTEM_TIME \\((${NAMES})\\)`, 'm')
/** Engines whose rows are kept, and changed, somewhere else. */
const PROXY = /^\) ENGINE=(?:MRG_MyISAM|FEDERATED|CONNECT|SPIDER)\b/im
const [TABLE_DENIED, NO_SUCH_TABLE, NO_SUCH_DATABASE] = [1142, 1146, 1049]

/** Reads `SHOW CREATE TABLE`, since the foreign keys in information_schema are hidden from a read-only account. */
export async function readDefinition(
  select: Select,
  server: Server,
  schema: string,
  name: string,
): Promise<Definition> {
  const quoted = `${escapeId(schema, true)}.${escapeId(name, true)}`
  const blind = (problem: string): Definition => ({ problem, blind: true })
  if (server.only.length > 0 ? !server.only.includes(schema) : server.except.includes(schema)) {
    return blind(`The binlog leaves out the database ${schema}. Change binlog_do_db or binlog_ignore_db.`)
  }
  try {
    const [row] = await select<{ 'Create Table'?: string }>(`SHOW CREATE TABLE ${quoted}`)
    const text = row!['Create Table']
    if (text !== undefined && !PROXY.test(text)) return parse(text, schema)
    return blind(`${quoted} is a view or stands for other tables, so its changes are not logged. Map those tables.`)
  } catch (error) {
    const errno = errnoOf(error)
    if (errno === NO_SUCH_TABLE || errno === NO_SUCH_DATABASE) {
      return { problem: `There is no table ${quoted}. Write its name in its exact case, as 'users' or 'shop.users'.` }
    }
    if (errno !== TABLE_DENIED) throw error
    return blind(`The foreign keys of ${quoted} cannot be read. Check its name, and GRANT SELECT ON ${quoted}.`)
  }
}

function parse(text: string, ownSchema: string): Definition {
  const foreignKeys = Array.from(text.matchAll(FOREIGN_KEY), ([, target, referenced, actions]) => {
    const [name, schema = ownSchema] = unquote(target!).reverse()
    const onUpdate = /ON UPDATE (CASCADE|SET)/.test(actions!) ? unquote(referenced!.toLowerCase()) : []
    return { schema, name: name!, onDelete: /ON DELETE (CASCADE|SET)/.test(actions!), onUpdate }
  })
  return {
    foreignKeys: foreignKeys.filter(({ onDelete, onUpdate }) => onDelete || onUpdate.length > 0),
    rowEnd: VERSIONED.test(text) ? unquote(PERIOD.exec(text)?.[1] ?? '`row_end`').at(-1) : undefined,
  }
}

function unquote(names: string): string[] {
  return names.match(new RegExp(NAME, 'g'))!.map((name) => name.slice(1, -1).replaceAll('``', '`'))
}

import type { RawRow } from '../row.ts'
import { isJson, parseMessage, textOrNothing, timeOf, UnreadableMessageError } from './message.ts'
import type { Change, Json, Message } from './message.ts'

const BINARY = /^(?:var)?binary|blob/i
/** TiCDC sends these between changes. */
const WATERMARK = 'TIDB_WATERMARK'

/** Reads one of Canal's flat messages (`canal.mq.flatMessage = true`). */
export function decodeCanal(message: Message): Change[] {
  const flat = parseMessage(message)
  if (flat === null) return []
  if (!isJson(flat) || typeof flat.type !== 'string') {
    throw new UnreadableMessageError('The message has no type, so it is not one of Canal’s flat messages.')
  }
  const { data, old, mysqlType } = flat
  const type = flat.type.toUpperCase()
  const table = textOrNothing(flat.table)
  const sql = textOrNothing(flat.sql)
  const origin = { database: textOrNothing(flat.database), time: timeOf(flat.es) }
  if (type === WATERMARK) return []

  if (flat.isDdl !== true && table && Array.isArray(data) && ['INSERT', 'UPDATE', 'DELETE'].includes(type)) {
    const binary = Object.entries(isJson(mysqlType) ? mysqlType : {}).filter(([, name]) => BINARY.test(String(name)))
    const rowOf = (given: unknown, base?: unknown): RawRow => {
      if (!isJson(given)) throw new UnreadableMessageError('The data and old of a Canal message must be lists of rows.')
      const row = { ...(base as Json), ...given }
      // Canal writes each byte as one character.
      for (const [column] of binary)
        if (typeof row[column] === 'string') row[column] = Buffer.from(row[column], 'latin1')
      return row
    }
    return data.map((row: unknown, index) => {
      // `old` holds only the columns that changed. Without it, nothing is known of the old row.
      const changed: unknown = Array.isArray(old) ? old[index] : undefined
      const before =
        type === 'UPDATE' ? (changed == null ? {} : rowOf(changed, row)) : type === 'DELETE' ? rowOf(row) : undefined
      return { ...origin, kind: 'row', table, before, after: type === 'DELETE' ? undefined : rowOf(row) }
    })
  }

  const changes: Change[] = []
  if (table) changes.push({ ...origin, kind: 'table', table })
  if (sql) changes.push({ ...origin, kind: 'statement', sql })
  if (changes.length === 0) throw new UnreadableMessageError('The Canal message has neither a table nor a statement.')
  return changes
}

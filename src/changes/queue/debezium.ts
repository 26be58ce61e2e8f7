import type { RawRow } from '../row.ts'
import { isJson, parseMessage, textOrNothing, timeOf, UnreadableMessageError } from './message.ts'
import type { Change, Decode, Json, Message } from './message.ts'

/** Stands for a large value that PostgreSQL did not send, as text and as bytes. */
const UNAVAILABLE = ['__debezium_unavailable_value', btoa('__debezium_unavailable_value')]
/** What PostgreSQL's connector puts in an old row for a column outside the replica identity. */
const FILLERS: unknown[] = [null, '', 0, false]
const EPOCH = new Temporal.PlainDate(1970, 1, 1)
const TABLES_REMEMBERED = 10_000

/** Reads one of Debezium's JSON envelopes, with or without its schema. A NULL in an old PostgreSQL row is unknown. */
export function decodeDebezium(message: Message): Change[] {
  return decode(message, new Set())
}

/** As `decodeDebezium`, but it believes the NULLs of a table that it has seen send whole old rows. */
export function debeziumDecoder(): Decode {
  const wholeRows = new Set<string>()
  return (message) => decode(message, wholeRows)
}

function decode(message: Message, wholeRows: Set<string>): Change[] {
  const parsed = parseMessage(message)
  const wrapped = isJson(parsed) && 'payload' in parsed && 'schema' in parsed
  const payload = wrapped ? parsed.payload : parsed
  if (payload === null) return []
  if (!isJson(payload)) throw notAnEnvelope()
  const { op, source } = payload
  if (!isJson(source)) {
    const isHeartbeat = 'ts_ms' in payload && Object.keys(payload).every((name) => name.startsWith('ts_'))
    const isTransactionMark = 'event_count' in payload && (payload.status === 'BEGIN' || payload.status === 'END')
    if (isHeartbeat || isTransactionMark) return []
    throw notAnEnvelope()
  }

  const origin = {
    database: textOrNothing(source.db),
    schema: textOrNothing(source.schema),
    time: timeOf(source.ts_ms),
  }
  const table = textOrNothing(source.table)
  if (op === undefined && 'ddl' in payload) {
    const sql = textOrNothing(payload.ddl)
    // A snapshot opens with statements such as SET, which change no row.
    if (sql && !/^\s*(?:SET|USE)\b/i.test(sql)) return [{ ...origin, kind: 'statement', sql }]
    return (table?.split(',') ?? []).map((name) => ({ ...origin, kind: 'table', table: name }))
  }
  if (op === 'm') return []
  if (table && op === 't') return [{ ...origin, kind: 'table', table }]
  if (!table || !['c', 'r', 'u', 'd'].includes(op as string) || !isJson(op === 'd' ? payload.before : payload.after)) {
    throw notAnEnvelope()
  }

  const fields = fieldsOf(wrapped ? fieldsOf(parsed.schema).find((field) => field.field === 'after') : undefined)
  const id = `${origin.database}.${origin.schema}.${table}`
  if (op === 'u' && !isJson(payload.before)) wholeRows.delete(id)
  else if (op === 'u' && wholeRows.size < TABLES_REMEMBERED && isWhole(payload.before as Json, payload.after as Json)) {
    wholeRows.add(id)
  }
  const padded = source.connector === 'postgresql' && !wholeRows.has(id)
  const before = op === 'u' || op === 'd' ? rowOf(payload.before, fields, padded) : undefined
  const after = op === 'd' ? undefined : rowOf(payload.after, fields, false, before)
  return [{ ...origin, kind: 'row', table, before, after }]
}

/** An old row that holds only the replica identity lacks a value that the new row has. */
function isWhole(before: Json, after: Json): boolean {
  return Object.keys(after).every(
    (name) => name in before && (FILLERS.includes(after[name]) || !FILLERS.includes(before[name])),
  )
}

function notAnEnvelope(): UnreadableMessageError {
  return new UnreadableMessageError(
    'The message is no Debezium envelope with op, source.table, before and after. Turn off ExtractNewRecordState.',
  )
}

function fieldsOf(schema: unknown): Json[] {
  return isJson(schema) && Array.isArray(schema.fields) ? schema.fields.filter(isJson) : []
}

function rowOf(given: unknown, fields: Json[], padded: boolean, before?: RawRow): RawRow {
  if (!isJson(given)) return {}
  const row = { ...given }
  for (const field of fields) {
    const name = String(field.field)
    if (row[name] != null) row[name] = plainValue(row[name], field)
  }
  for (const [name, value] of Object.entries(given)) {
    if (UNAVAILABLE.includes(value as string)) row[name] = before?.[name]
    else if (padded && FILLERS.includes(value)) row[name] = undefined
  }
  return row
}

/** Undoes Kafka Connect's encodings. Times are left unknown, since no text of theirs is sure to match a key. */
function plainValue(value: unknown, { type, name, parameters }: Json): unknown {
  switch (name) {
    case 'org.apache.kafka.connect.data.Decimal':
      // With decimal.format=NUMERIC it is a plain number already.
      if (typeof value !== 'string' || /^-?\d+(?:\.\d+|\d{15,})$/.test(value)) return value
      return decimalOf(value, Number(isJson(parameters) && parameters.scale))
    case 'io.debezium.data.VariableScaleDecimal':
      return decimalOf(String((value as Json).value), Number((value as Json).scale))
    case 'io.debezium.time.Date':
    case 'org.apache.kafka.connect.data.Date':
      return Math.abs(Number(value)) < 1e7 ? EPOCH.add({ days: Number(value) }).toString() : undefined
    default:
      if (typeof name === 'string' && /\.time\.(?!Year)|\.data\.Time/.test(name)) return undefined
      return type === 'bytes' && typeof value === 'string' ? Buffer.from(value, 'base64') : value
  }
}

/** The bytes are the digits as one big-endian integer, in two's complement. */
function decimalOf(base64: string, scale: number): string {
  const bytes = Buffer.from(base64, 'base64')
  const integer = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toHex()}`))
  if (scale <= 0) return String(integer * 10n ** BigInt(-scale))
  const digits = String(integer)
    .replace('-', '')
    .padStart(scale + 1, '0')
  return `${integer < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`
}

import { hash } from 'node:crypto'
import type { MappedTable, Mapping } from '../mapping.ts'
import type { Select } from './connection.ts'

/** A mapped table, or one of its partitions or children. */
interface Relation {
  label: string
  oid: number
  /** Quoted, with its schema. */
  name: string
  kind: string
  logged: boolean
  /** Changes when the table is rewritten. */
  file: string
  /** Each also has its number and its enum's labels, which only go into the shape. */
  columns: { name: string; type: string; generated: boolean }[] | null
  /** The columns whose old values a change holds. `null`: none. */
  identity: string[] | null
}

/** The mapped tables as they are now. PostgreSQL's stream says nothing of schema changes, so this is polled. */
export interface Catalog {
  /** The mapped tables that each relation's rows belong to. */
  byOid: Map<number, MappedTable[]>
  /** The relations that hold rows and can be published, with their quoted names. */
  publishable: Map<number, string>
  /** Tables whose changes cannot be published. */
  blind: MappedTable[]
  /** By label. It differs once a table was altered, rewritten, replaced or given other partitions. */
  shapes: Record<string, string>
  /** What stands in the way of an exact invalidation, each with its fix. */
  problems: string[]
}

const RELATIONS = `
  WITH RECURSIVE tree(label, oid) AS (
    SELECT label, to_regclass(concat_ws('.', quote_ident(schema), quote_ident(name)))::oid
    FROM unnest($1::text[], $2::text[], $3::text[]) AS mapped(label, schema, name)
    UNION SELECT label, inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid
  )
  SELECT label, c.oid, format('%I.%I', nspname, relname) AS name, relkind AS kind, relpersistence = 'p' AS logged,
    relfilenode::text AS file,
    (SELECT json_agg(json_build_object('name', attname, 'type', format_type(atttypid, atttypmod),
        'generated', attgenerated <> '', 'number', attnum,
        'labels', ARRAY(SELECT enumlabel FROM pg_type t JOIN pg_enum ON enumtypid IN (t.oid, typelem, typbasetype)
          WHERE t.oid = atttypid ORDER BY enumsortorder)) ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
    (SELECT json_agg(attname ORDER BY attnum) FROM pg_attribute
      WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (relreplident = 'f' OR EXISTS (
        SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND attnum = ANY (indkey[0 : indnkeyatts - 1])
          AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))) AS identity
  FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
  ORDER BY c.oid`

export async function readCatalog(select: Select, { tables }: Mapping): Promise<Catalog> {
  const names = [
    tables.map((table) => table.label),
    tables.map((table) => table.schema),
    tables.map((table) => table.name),
  ]
  const trees = Map.groupBy(await select<Relation>(RELATIONS, names), (relation) => relation.label)
  const catalog: Catalog = { byOid: new Map(), publishable: new Map(), blind: [], shapes: {}, problems: [] }
  for (const table of tables) {
    const tree = trees.get(table.label) ?? []
    catalog.shapes[table.label] = hash('sha256', JSON.stringify(tree)).slice(0, 10)
    if (tree.length === 0) {
      catalog.problems.push(
        `There is no table ${table.label}. Write its name in its exact case, as 'users' or 'shop.users'.`,
      )
    }
    for (const relation of tree) {
      catalog.byOid.getOrInsert(relation.oid, []).push(table)
      catalog.problems.push(...table.missingColumns(relation.columns?.map((column) => column.name) ?? []))
      if (relation.kind === 'p') continue
      const obstacle = obstacleOf(relation)
      if (obstacle === undefined) catalog.publishable.set(relation.oid, relation.name)
      else catalog.blind.push(table)
      catalog.problems.push(...(obstacle === undefined ? unsentColumns(relation, table) : [obstacle]))
    }
  }
  catalog.problems = [...new Set(catalog.problems)]
  return catalog
}

function obstacleOf({ name, kind, logged, identity }: Relation): string | undefined {
  if (kind !== 'r')
    return `${name} is a view or a foreign table, whose changes are not logged. Map the tables behind it.`
  if (!logged) return `${name} is not logged. Run: ALTER TABLE ${name} SET LOGGED;`
  if (identity !== null) return undefined
  return (
    `${name} has no replica identity, so its updates would fail once it is published. ` +
    `Add a primary key, or run: ALTER TABLE ${name} REPLICA IDENTITY FULL;`
  )
}

function unsentColumns({ name, columns, identity }: Relation, table: MappedTable): string[] {
  return (columns ?? []).flatMap((column) => {
    if (!table.columns.has(column.name)) return []
    if (column.generated)
      return `${name}.${column.name} is generated, so it is not sent. Map the columns that it is made from.`
    if (identity!.includes(column.name)) return []
    return `The old value of ${name}.${column.name} is not logged. Run: ALTER TABLE ${name} REPLICA IDENTITY FULL;`
  })
}

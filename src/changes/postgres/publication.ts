import { escapeIdentifier } from 'pg'
import { InputError } from '../../base/errors.ts'
import type { Catalog } from './catalog.ts'
import { codeOf, INSUFFICIENT_PRIVILEGE, type Select } from './connection.ts'

interface Publication {
  /** Whether it publishes inserts, updates, deletes and truncates, each under the partition's own name. */
  complete: boolean
  /** The tables whose every row and column it publishes. */
  oids: number[]
  /** Changes whenever the publication was altered. */
  revision: string
}

// Row filters and column lists came with PostgreSQL 15. Read through JSON, they are just absent before it.
const PUBLICATION = `
  SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot AS complete,
    ARRAY(SELECT c.oid FROM pg_publication_tables t
      JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
      WHERE t.pubname = p.pubname AND NOT EXISTS (
        SELECT FROM pg_publication_rel r WHERE prpubid = p.oid AND prrelid = c.oid
          AND (to_jsonb(r) ->> 'prqual' IS NOT NULL OR to_jsonb(r) ->> 'prattrs' IS NOT NULL))) AS oids,
    concat_ws(' ', p.oid, p.xmin, (SELECT string_agg(r.oid::text, ' ' ORDER BY r.oid) FROM pg_publication_rel r
      WHERE prpubid = p.oid AND prrelid = ANY ($2::oid[]))) AS revision
  FROM pg_publication p WHERE pubname = $1`

export interface Coverage {
  /** The relations of the catalog that it leaves out. */
  missing: number[]
  /** Whether it holds tables that are not, or are no longer, to be published. */
  surplus: boolean
  /** `undefined` if there is no such publication. */
  revision: string | undefined
}

export async function coverageOf(select: Select, name: string, { publishable }: Catalog): Promise<Coverage> {
  const wanted = [...publishable.keys()]
  const [publication] = await select<Publication>(PUBLICATION, [name, wanted])
  const published = new Set(publication?.complete ? publication.oids : [])
  const missing = wanted.filter((oid) => !published.has(oid))
  return { missing, surplus: !published.isSubsetOf(publishable), revision: publication?.revision }
}

/** The statement that makes a publication of exactly the mapped tables. */
function createStatement(name: string, { publishable }: Catalog): string {
  const tables = [...publishable.values()].map((table) => `ONLY ${table}`).join(', ')
  return `CREATE PUBLICATION ${escapeIdentifier(name)}${tables && ` FOR TABLE ${tables}`};`
}

export async function replacePublication(select: Select, name: string, catalog: Catalog): Promise<void> {
  try {
    await select(`DROP PUBLICATION IF EXISTS ${escapeIdentifier(name)}; ${createStatement(name, catalog)}`)
  } catch (cause) {
    if (codeOf(cause) !== INSUFFICIENT_PRIVILEGE) throw cause
    throw new InputError(
      `Making a publication needs CREATE on the database, and ownership of the tables. Or set ` +
        `publication: 'cachefence', and have their owner run: ${createStatement('cachefence', catalog)}`,
      { cause },
    )
  }
}

export function uncovered(publication: string, catalog: Catalog, { missing }: Coverage): string {
  const tables = missing.map((oid) => catalog.publishable.get(oid)).join(', ')
  return (
    `The publication '${publication}' must hold every change, row and column of ${tables}, ` +
    `without publish_via_partition_root. Make it like this: ${createStatement(publication, catalog)}`
  )
}

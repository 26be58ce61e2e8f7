// On PostgreSQL the shop follows the database's change stream, so an UPDATE from psql or another service invalidates too.
import type { Cache } from 'cachefence'

export async function followChanges(cache: Cache, url: string): Promise<void> {
  const { followPostgres } = await import('cachefence/postgres')
  await followPostgres(cache, {
    url,
    tables: { products: [{ cache: 'shop:product', key: 'id' }], categories: [{ tag: 'category:{name}' }] },
  })
}

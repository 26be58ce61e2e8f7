import { expectTypeOf } from 'vitest'
import { createCache } from '../index.ts'

class Account {
  id = 1
  opened = new Date()
  close(): void {}
}

const cache = createCache()
const ttl = '1m'

const users = cache.define({ name: 'a', ttl, load: async (id: number) => ({ id }), tags: (user) => [`${user.id}`] })
expectTypeOf(users.get(1)).resolves.toEqualTypeOf<{ id: number }>()
expectTypeOf(users.getMany([1])).resolves.toEqualTypeOf<{ id: number }[]>()
expectTypeOf(users.peek(1)).toEqualTypeOf<{ id: number } | undefined>()
expectTypeOf(users.write(1, async () => 'done')).resolves.toEqualTypeOf<string>()
// @ts-expect-error The key is a number.
void users.get('1')

const withContext = cache.define({ name: 'b', ttl, load: (id: string, { signal }) => (signal.aborted ? null : id) })
expectTypeOf(withContext.get('1')).resolves.toEqualTypeOf<string | null>()

const flattened = cache.define({ name: 'c', ttl, load: (_id: number) => new Account() })
expectTypeOf(flattened.get(1)).resolves.toEqualTypeOf<{ id: number; opened: Date }>()

const codec = { encode: (account: Account) => account.id, decode: (_id: number) => new Account() }
const revived = cache.define({ name: 'd', ttl, load: (_id: number) => new Account(), codec })
expectTypeOf(revived.get(1)).resolves.toEqualTypeOf<Account>()

const batched = cache.define({ name: 'e', ttl, loadMany: async (ids: number[]) => new Map(ids.map((id) => [id, 'x'])) })
expectTypeOf(batched.get(1)).resolves.toEqualTypeOf<string | undefined>()

const filtered = cache.define({ name: 'f', ttl, load: (id: number) => id, filter: { keys: () => [1], capacity: 1 } })
expectTypeOf(filtered.get(1)).resolves.toEqualTypeOf<number | undefined>()

const orNull = cache.define({ name: 'i', ttl, load: async (id: number) => [id], fallback: () => null })
expectTypeOf(orNull.get(1)).resolves.toEqualTypeOf<number[] | null>()

const orDefault = cache.define({
  name: 'j',
  ttl,
  load: (): 'dark' | 'light' => 'dark',
  fallback: () => 'light' as const,
})
expectTypeOf(orDefault.get(1)).resolves.toEqualTypeOf<'dark' | 'light'>()

const orEmpty = cache.define({ name: 'k', ttl, load: (id: number) => ({ ids: [id] }), fallback: () => ({ ids: [] }) })
expectTypeOf(orEmpty.get(1)).resolves.toEqualTypeOf<{ ids: number[] }>()
// @ts-expect-error The fallback has another shape.
cache.define({ name: 'l', ttl, load: (id: number) => ({ id }), fallback: () => 'none' })

const bare = cache.define<string, number>({ name: 'g', ttl })
expectTypeOf(bare.get('k')).resolves.toEqualTypeOf<number | undefined>()
expectTypeOf(bare.get('k', { load: () => 1 })).resolves.toEqualTypeOf<number>()

// @ts-expect-error The option is misspelt.
cache.define({ name: 'h', ttl, load: (id: number) => id, staleIfEror: '1m' })

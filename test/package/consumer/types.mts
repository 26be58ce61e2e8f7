import { createCache } from 'cachefence'

const cache = createCache({ redis: false })
const users = cache.define({ name: 'user', ttl: '1m', load: async (id: number) => ({ id, joined: new Date() }) })

export const joined: Readonly<Date> = (await users.get(1)).joined
// @ts-expect-error The key is a number.
await users.get('1')
// @ts-expect-error The value has no such field.
export const name: unknown = (await users.get(1)).name

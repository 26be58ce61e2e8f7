/* Patches source files as Node loads them. The query of this module's URL names the mutation. */
import { registerHooks } from 'node:module'
import { mutate, MUTATIONS } from './mutations.ts'

const mutation = MUTATIONS[decodeURIComponent(new URL(import.meta.url).search.slice(1))]!

registerHooks({
  load(url, context, nextLoad) {
    const loaded = nextLoad(url, context)
    if (!url.endsWith(`/${mutation[0]}`)) return loaded
    return { ...loaded, source: mutate(Buffer.from(loaded.source as string).toString(), mutation) }
  },
})

/* Patches source files as Node loads them. The query of this module's URL names the mutation. */
import { registerHooks } from 'node:module'
import { mutate, MUTATIONS } from './mutations.ts'

const mutation = MUTATIONS[decodeURIComponent(new URL(import.meta.url).search.slice(1))]!

registerHooks({
  load(url, context, nextLoad) {
    const loaded = nextLoad(url, context)
    const patches = mutation.filter(([file]) => url.endsWith(`/${file}`))
    if (patches.length === 0) return loaded
    return { ...loaded, source: patches.reduce(mutate, Buffer.from(loaded.source as string).toString()) }
  },
})

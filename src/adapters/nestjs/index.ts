export { Cached, Invalidates, InvalidatesTags } from './decorators.ts'
export { CACHEFENCE, CachefenceModule } from './module.ts'
export { type CacheOf, type CacheProvider, InjectCache, provideCache } from './provider.ts'

import type { Row } from '../harness/data.ts'

export const PEERS = ['layered-loader', 'bentocache', 'cacheable', 'cache-manager'] as const

const MODULES = {
  cachefence: () => import('./cachefence.ts'),
  'layered-loader': () => import('./layered-loader.ts'),
  bentocache: () => import('./bentocache/index.ts'),
  cacheable: () => import('./cacheable.ts'),
  'cache-manager': () => import('./cache-manager.ts'),
  'plain Redis': () => import('./plain-redis.ts'),
}

export type ContenderName = keyof typeof MODULES

export type BenchKey = string | number | { org: number; user: number }

/** The name of a key, for the peers, which take only strings. */
export function nameOf(key: BenchKey): string {
  return typeof key === 'object' ? `${key.org}-${key.user}` : `${key}`
}

export const TTL_MS = 3_600_000

export interface Setup {
  /** `false` keeps everything in the process. */
  redis: string | { cluster: string[] } | false
  prefix: string
  /** The entries that L1 holds, or `false` for no L1. */
  l1: number | false
  load: (key: BenchKey) => Promise<Row>
  /** Whether there are other instances to tell of invalidations. cachefence always assumes so. */
  fleet?: boolean
  /** Whether callers overlap, which is when auto-pipelining pays. */
  concurrent?: boolean
  /** Only cachefence and bentocache. */
  tags?: ((key: BenchKey) => string[]) | undefined
  /** Only cachefence. */
  encrypt?: boolean | undefined
}

/** One instance of a library. It lives as long as its worker. */
export interface Contender {
  get(key: BenchKey): Promise<Row | null | undefined>
  /** For keys that are cached. */
  getMany(keys: BenchKey[]): Promise<(Row | null | undefined)[]>
  invalidate(key: BenchKey): Promise<unknown>
  /** The library's best way to put a new value in the old one's place. */
  refresh(key: BenchKey): Promise<unknown>
}

/** Loads only the library asked for. */
export async function openContender(name: ContenderName, setup: Setup): Promise<Contender> {
  return (await MODULES[name]()).open(setup)
}

/** For the contenders that are measured on a standalone Redis only. */
export function standaloneUrl({ redis }: Setup): string {
  if (typeof redis !== 'string') throw new Error('This contender is set up for a standalone Redis only')
  return redis
}

import { AsyncResource } from 'node:async_hooks'
import type { Step } from './cells.ts'
import type { Found } from './item.ts'
import { copyKey } from '../values/key-shape.ts'
import type { Awaited, Loading } from './loading.ts'
import { currentScope } from './scope.ts'
import type { Space } from './space.ts'
import type { Load } from './types.ts'

/** One call that L1 could not answer. */
export class Caller {
  /** The runtime's `sequence` when it began. A step with a higher one began after it. */
  readonly since: number
  readonly load: Load<any, unknown> | undefined
  readonly patient: boolean
  readonly scope = currentScope()
  readonly context = new AsyncResource('cachefence')

  constructor(space: Space, load: Load<any, unknown> | undefined, patient: boolean) {
    this.since = space.runtime.sequence
    this.load = load
    this.patient = patient
  }
}

/** A caller's wait for one key. Neither method may throw. */
export interface Waiter {
  readonly caller: Caller
  resolve(found: Found): void
  reject(error: unknown): void
}

/** The result of a flight, and the evidence that decides who may take it. */
export interface Landing extends Found {
  /** The sequence of the load's start, or of the read that found it. It answers every caller from before, come what may. */
  readonly sure: number
  /** The epoch of the item's positions. */
  readonly epoch: string
  /** The latest step at which no invalidation of its key had passed it by. */
  readonly checked: Pick<Step, 'sequence' | 'continuity'>
  /** Whether L1 may keep it. */
  readonly keep: boolean
}

/** One read of one key from L2 or the source, shared by all who ask meanwhile. */
export class Flight implements Awaited {
  readonly key: unknown
  readonly id: string
  readonly redisKey: string
  /** A reload in the background, which nobody waits for. */
  readonly revalidates: boolean
  waiters: Waiter[]
  loading: Loading | undefined = undefined
  outers: Loading[] | undefined = undefined
  alone = false
  /** Whether its key was dropped meanwhile. Nobody joins it after that, and L1 does not keep its result. */
  voided = false
  /** Callers from before this sequence began before that drop was confirmed. */
  passed = 0
  /** The highest version of its key that was served past L1 meanwhile, and the sequence of the first. */
  overtaken: { version: number; since: number } | undefined = undefined

  constructor(space: Space, key: unknown, id: string, revalidates: boolean, waiter: Waiter) {
    this.key = copyKey(key)
    this.id = id
    this.redisKey = space.redisKey(id)
    this.revalidates = revalidates
    // After a run of slow loads V8 would allocate a literal that lasts in the old generation, and its caller with it.
    this.waiters = [waiter].slice()
  }

  get label(): string {
    return this.redisKey
  }
}

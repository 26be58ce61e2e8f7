import type { Tags } from '../coherence/marks.ts'
import { Copied } from '../values/codec.ts'
import { NO_TAGS } from './entry.ts'
import type { Source } from './types.ts'

/** A decoded value with what is known about it. It is also its own node in L1. Times are monotonic. */
export class Item {
  readonly id: string
  /** Frozen, or a `Copied`. */
  readonly value: unknown
  readonly asOf: number
  readonly tags: Tags
  version: number | undefined = undefined
  /** On the store's clock. */
  storedAt = 0
  bytes = 0
  expiresAt = Infinity
  /** Until then a read has nothing to do but return the value. */
  quietUntil = Infinity
  /** When L1 must let go of it. */
  heldUntil = Infinity

  /** The revision of the marks that it last passed. */
  revision = -1
  /** What an L1 hit returns, made on the first. */
  promise: Promise<unknown> | undefined = undefined
  /** The key under which L1 finds it without computing the id. */
  alias: unknown = undefined
  uses = 0
  inMain = false
  older: Item | undefined = undefined
  newer: Item | undefined = undefined

  constructor(id: string, value: unknown, asOf = Infinity, tags = NO_TAGS) {
    this.id = id
    this.value = value
    this.asOf = asOf
    this.tags = tags
  }

  /** The value for one caller. */
  take(): unknown {
    return this.value instanceof Copied ? this.value.take() : this.value
  }

  /** The same as a promise, which callers share unless each needs a copy. */
  promised(): Promise<unknown> {
    if (this.value instanceof Copied) return Promise.try(this.value.take)
    return (this.promise = Promise.resolve(this.value))
  }
}

/** The answer to one read. */
export interface Found {
  readonly item: Item
  readonly source: Source
  readonly stale: boolean
}

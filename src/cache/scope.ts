import { AsyncLocalStorage } from 'node:async_hooks'
import type { Found } from './item.ts'
import type { Space } from './space.ts'

/** Hears of the reads made inside it. A load is one; so is a request that wants to know what it read. */
export interface Scope {
  /** Called before the reader gets its answer. */
  note(space: Space, found: Found): void
  /** Called for a read that failed, or that its caller aborted. */
  failed?(space: Space): void
  /** Called with 1 when a read has to wait, and with -1 when it ends. */
  waiting?(change: 1 | -1): void
}

const storage = new AsyncLocalStorage<Scope | undefined>()

/** Runs `task` so that `scope` hears of its reads, but not of the reads made by their loaders. */
export function runInScope<Result>(scope: Scope | undefined, task: () => Result): Result {
  return storage.run(scope, task)
}

export function currentScope(): Scope | undefined {
  return storage.getStore()
}

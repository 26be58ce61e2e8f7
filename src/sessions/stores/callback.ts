export type Callback<Result = void> = (error?: unknown, result?: Result) => void

/** The callback runs outside the promise, so that an error it throws is not taken for the store's. */
export function answer<Result>(promise: Promise<Result>, callback: Callback<Result> | undefined): void {
  promise.then(
    (result) => callback && queueMicrotask(() => callback(null, result)),
    (error: unknown) => callback && queueMicrotask(() => callback(error)),
  )
}

/**
 * Holds code at one point until the test lets it go on, so that a race runs in a chosen order.
 *
 * @example
 * const gate = new Gate()
 * const users = cache.define({ name: 'user', ttl: '1m', load: (id) => gate.pass(rows.get(id)) })
 * const slowRead = users.get(1)
 * await gate.reached()
 * await users.invalidate(1)
 * gate.open()
 */
export class Gate {
  /** How many calls of `pass` there have been. */
  arrivals = 0
  #opened = Promise.withResolvers<void>()
  #arrived = Promise.withResolvers<void>()

  /** Waits until the gate is open, then gives `value` back. */
  async pass<Value = void>(value?: Value): Promise<Value> {
    this.arrivals++
    this.#arrived.resolve()
    this.#arrived = Promise.withResolvers()
    await this.#opened.promise
    return value as Value
  }

  /** Resolves once `pass` has been called `count` times in all. */
  async reached(count = 1): Promise<void> {
    while (this.arrivals < count) await this.#arrived.promise
  }

  /** Lets those who wait, and later arrivals, through. */
  open(): void {
    this.#opened.resolve()
  }

  /** Rejects those who wait, and later arrivals. */
  fail(error: unknown): void {
    this.#opened.promise.catch(() => {})
    this.#opened.reject(error)
  }

  /** Lets those who wait through, and holds later arrivals. */
  close(): void {
    this.open()
    this.#opened = Promise.withResolvers()
  }
}

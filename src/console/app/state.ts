import { useLayoutEffect, useState } from 'preact/hooks'

/** A value that any code may set, and that components follow with `use()`. */
export class Shared<Value> {
  #value: Value
  readonly #followers = new Set<() => void>()

  constructor(value: Value) {
    this.#value = value
  }

  get value(): Value {
    return this.#value
  }

  set value(value: Value) {
    this.#value = value
    for (const follower of this.#followers) follower()
  }

  use(): Value {
    const [, redraw] = useState({})
    useLayoutEffect(() => {
      const follower = () => redraw({})
      this.#followers.add(follower)
      return () => void this.#followers.delete(follower)
    }, [])
    return this.#value
  }
}

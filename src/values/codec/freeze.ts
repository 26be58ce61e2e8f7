/** Deeply freezes what `JSON.parse` made. */
export function freezePlain(json: object): object {
  if (Array.isArray(json)) {
    for (let index = 0; index < json.length; index++) {
      const item: unknown = json[index]
      if (typeof item === 'object' && item !== null) freezePlain(item)
    }
  } else {
    for (const name in json) {
      const field = (json as Record<string, unknown>)[name]
      if (typeof field === 'object' && field !== null && Object.hasOwn(json, name)) freezePlain(field)
    }
  }
  return Object.freeze(json)
}

/**
 * `Object.freeze` does not reach the contents of a `Date`, `Map` or `Set`, so their mutators are shadowed by own
 * properties that throw. These are not enumerable and the prototype stays, so the value is strictly equal to an
 * unguarded one.
 */
function guardOf<Value extends object>(type: { name: string; prototype: Value }, mutators: RegExp) {
  const names = Object.getOwnPropertyNames(type.prototype).filter((name) => mutators.test(name))
  const refuse = (): never => {
    throw new TypeError(
      `A cached ${type.name} is shared by all callers and cannot be changed. Change a copy: new ${type.name}(value).`,
    )
  }
  const descriptor = { value: refuse }
  return (value: Value): Value => {
    for (const name of names) Object.defineProperty(value, name, descriptor)
    return Object.freeze(value)
  }
}

export const guardDate = guardOf<Date>(Date, /^set/)
export const guardMap = guardOf<Map<unknown, unknown>>(Map, /^(set|delete|clear|getOrInsert.*)$/)
export const guardSet = guardOf<Set<unknown>>(Set, /^(add|delete|clear)$/)

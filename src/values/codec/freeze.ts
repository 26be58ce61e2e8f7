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
 * `Object.freeze` does not reach the contents of a `Date`, `Map` or `Set`, so a prototype is slipped in whose mutators
 * throw. It inherits `constructor`, which is what strict deep equality compares for these types. Shadowing the
 * mutators on each value instead would cost more than parsing a whole row.
 */
function guardOf<Value extends object>(type: { name: string; prototype: Value }, mutators: RegExp) {
  const refuse = (): never => {
    throw new TypeError(
      `A cached ${type.name} is shared by all callers and cannot be changed. Change a copy: new ${type.name}(value).`,
    )
  }
  const guarded: object = Object.create(type.prototype)
  for (const name of Object.getOwnPropertyNames(type.prototype)) {
    if (mutators.test(name)) Object.defineProperty(guarded, name, { value: refuse })
  }
  return (value: Value): Value => Object.freeze(Object.setPrototypeOf(value, guarded))
}

export const guardDate = guardOf<Date>(Date, /^set/)
export const guardMap = guardOf<Map<unknown, unknown>>(Map, /^(set|delete|clear|getOrInsert.*)$/)
export const guardSet = guardOf<Set<unknown>>(Set, /^(add|delete|clear)$/)

import { guardMap, guardSet } from './freeze.ts'
import { bytesTypeOf, copyAs, memoryOf } from './markers.ts'

type Copier<Value = unknown> = () => Value

function itemsCopier<Item>(items: readonly Item[]): Copier<Item[]> | undefined {
  const copiers = items.map(copierOf)
  if (copiers.every((copier) => copier === undefined)) return undefined
  return () => items.map((item, index) => (copiers[index] ? (copiers[index]() as Item) : item))
}

function fieldsCopier(fields: object): Copier | undefined {
  const copiers = Object.entries(fields).flatMap(([name, field]) => {
    const copier = copierOf(field)
    return copier ? [{ name, copier }] : []
  })
  if (copiers.length === 0) return undefined
  return () => {
    const copy: Record<string, unknown> = { ...fields }
    for (const { name, copier } of copiers) copy[name] = copier()
    return Object.freeze(copy)
  }
}

/**
 * A function that copies the bytes in a frozen value and the containers on the way to them, and shares the rest.
 * `undefined` if the value holds no bytes.
 */
export function copierOf(value: unknown): Copier | undefined {
  if (typeof value !== 'object' || value === null) return undefined
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) {
    const type = bytesTypeOf(value)
    const memory = memoryOf(value)
    // Small buffers come from Node's pool, as everywhere else, which is several times faster.
    return type === 'Buffer' ? () => Buffer.from(memory) : () => copyAs(type, memory)
  }
  if (Array.isArray(value)) {
    const copy = itemsCopier(value)
    return copy && (() => Object.freeze(copy()))
  }
  if (value instanceof Map) {
    const copy = itemsCopier([...value])
    return copy && (() => guardMap(new Map(copy())))
  }
  if (value instanceof Set) {
    const copy = itemsCopier([...value])
    return copy && (() => guardSet(new Set(copy())))
  }
  return fieldsCopier(value)
}

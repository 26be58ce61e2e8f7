/** A private copy of a checked key, so that neither its caller nor its loader can change it under a read in flight. */
export function copyKey<K>(key: K): K {
  if (typeof key !== 'object' || key === null) return key
  if (Array.isArray(key)) return key.map(copyKey) as K
  const copy: Record<string, unknown> = { ...(key as object) }
  for (const name in copy) if (typeof copy[name] === 'object') copy[name] = copyKey(copy[name])
  return copy as K
}

/** Parts, and characters of a string, that a hash looks at. */
const MOST_HASHED = 24

const mix = (hash: number, word: number): number => Math.imul(hash ^ word, 0x9e3779b1) >>> 2

/** A small integer that equal keys share. It takes anything, and costs a tenth of making an id. */
export function hashKey(key: unknown, depth = 0): number {
  let hash = 1
  if (typeof key === 'number') return mix(hash, key)
  if (typeof key === 'string') {
    for (let at = Math.max(0, key.length - MOST_HASHED); at < key.length; at++) hash = mix(hash, key.charCodeAt(at))
  } else if (depth < 2 && Array.isArray(key)) {
    for (let at = 0; at < key.length && at < MOST_HASHED; at++) hash = mix(hash, hashKey(key[at], depth + 1)) + at
  } else if (depth < 2 && typeof key === 'object') {
    for (const name in key) hash = mix(hash, hashKey((key as Record<string, unknown>)[name], depth + 1)) + 1
  }
  return hash
}

/** Whether `key`, which may be anything, has just the parts of `copy`, and so its id. */
export function isSameKey(copy: unknown, key: unknown): boolean {
  if (typeof copy !== 'object' || typeof key !== 'object' || key === null) return copy === key
  if (Array.isArray(copy)) {
    return Array.isArray(key) && key.length === copy.length && copy.every((part, at) => isSameKey(part, key[at]))
  }
  if (Object.getPrototypeOf(key) !== Object.prototype) return false
  let unmatched = 0
  for (const _ in key) unmatched++
  for (const name in copy) {
    if (!isSameKey((copy as Record<string, unknown>)[name], (key as Record<string, unknown>)[name])) return false
    unmatched--
  }
  return unmatched === 0
}

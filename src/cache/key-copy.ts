/** A private copy of a checked key, so that neither its caller nor its loader can change it under a read in flight. */
export function copyKey<K>(key: K): K {
  if (typeof key !== 'object' || key === null) return key
  if (Array.isArray(key)) return key.map(copyKey) as K
  const copy: Record<string, unknown> = { ...(key as object) }
  for (const name in copy) if (typeof copy[name] === 'object') copy[name] = copyKey(copy[name])
  return copy as K
}

/** Numbers in [0, 1) that are the same in every run. */
export function seededRandom(seed: number): () => number {
  let state = seed
  return () => {
    state = (state + 0x9e3779b9) | 0
    let word = Math.imul(state ^ (state >>> 16), 0x21f0aaad)
    word = Math.imul(word ^ (word >>> 15), 0x735a2d97)
    return ((word ^ (word >>> 15)) >>> 0) / 2 ** 32
  }
}

/** Draws ranks below `size`, rank n with a weight of 1 / (n + 1) ** `skew`. */
export function zipf(size: number, skew: number, random: () => number): () => number {
  let total = 0
  const cumulative = Float64Array.from({ length: size }, (_, rank) => (total += (rank + 1) ** -skew))
  return () => {
    const target = random() * total
    let [low, high] = [0, size - 1]
    while (low < high) {
      const middle = (low + high) >>> 1
      if (cumulative[middle]! < target) low = middle + 1
      else high = middle
    }
    return low
  }
}

export interface Row {
  id: string
  [field: string]: unknown
}

const ROW_BYTES = 450
const CREATED = Date.UTC(2024, 0, 1)

function profile(id: string): Row {
  return {
    id,
    name: `User ${id}`,
    email: `${id}@example.com`,
    active: true,
    orgId: 42,
    score: 87.5,
    roles: ['reader', 'editor', 'billing'],
    address: { street: '12 Long Harbour Street', city: 'Rotterdam', zip: '3011 AA', country: 'NL' },
    settings: { theme: 'dark', language: 'en', digest: false },
    bio: 'Builds small tools for large teams, reviews more code than is good for anyone, and keeps bees on the roof of the office, where they do surprisingly well.',
  }
}

/** A value of about `bytes` of JSON: a pair of fields, a profile of 450 bytes, or a list of profiles. */
export function makeRow(id: string, bytes = ROW_BYTES, dates = false): Row {
  if (bytes < ROW_BYTES / 2) return { id, name: 'Ada Lovelace, Countess' }
  if (bytes > ROW_BYTES * 2) {
    const length = Math.round(bytes / ROW_BYTES)
    return { id, items: Array.from({ length }, (_, index) => makeRow(`u${index}`, ROW_BYTES, dates)) }
  }
  const row = profile(id)
  return dates ? Object.assign(row, { createdAt: new Date(CREATED), updatedAt: new Date(CREATED + 1234) }) : row
}

/** Items in one command. With `BATCH_BYTES`, it keeps each command to a few milliseconds. */
export const BATCH_ITEMS = 250
const BATCH_BYTES = 2 ** 20

/** Cuts `items`, in order, into batches of at most `limit`, which end before they get large. */
export function batchesOf<Item>(items: readonly Item[], limit: number, bytesOf?: (item: Item) => number): Item[][] {
  const batches: Item[][] = []
  let batch: Item[] | undefined
  let bytes = 0
  for (const item of items) {
    const size = bytesOf?.(item) ?? 0
    if (batch === undefined || batch.length >= limit || bytes + size > BATCH_BYTES) {
      batches.push((batch = []))
      bytes = 0
    }
    batch.push(item)
    bytes += size
  }
  return batches
}

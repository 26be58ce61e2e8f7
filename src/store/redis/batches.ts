/** Items in one command. With `BATCH_BYTES`, it keeps each command to a few milliseconds. */
export const BATCH_ITEMS = 250
const BATCH_BYTES = 2 ** 20

/** Cuts `items`, in order, into batches of at most `limit`, which end early once they are large. */
export function batchesOf<Item>(items: readonly Item[], limit: number, bytesOf?: (item: Item) => number): Item[][] {
  const batches: Item[][] = []
  let batch: Item[] | undefined
  let bytes = 0
  for (const item of items) {
    if (batch === undefined || batch.length >= limit || bytes >= BATCH_BYTES) {
      batches.push((batch = []))
      bytes = 0
    }
    batch.push(item)
    if (bytesOf) bytes += bytesOf(item)
  }
  return batches
}

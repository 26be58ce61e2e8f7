/** Names an entry: its cache and its id. */
export type Address = readonly [cache: string, id: string]

/** One record of the invalidation log. */
export interface LogRecord {
  epoch: string
  position: number
  floor: number
  /** The instance that waits for acknowledgements. */
  writer: string
  /** Entries that every L1 must drop. */
  keys: Address[]
  /** See `marks.ts` for both. */
  marks: string[]
  clears: (readonly [name: string, value: number | null])[]
}

type Payload = Pick<LogRecord, 'writer' | 'keys' | 'marks' | 'clears'>
type Fields = [Payload['writer'], Payload['keys'], Payload['marks'], Payload['clears']]

export function formatPayload({ writer, keys, marks, clears }: Payload): string {
  return JSON.stringify([writer, keys, marks, clears] satisfies Fields)
}

/** Reads a record as the store logs and publishes it. */
export function parseRecord(text: string): LogRecord {
  const start = text.indexOf(' [')
  const [epoch, position, floor] = text.slice(0, start).split(' ')
  const [writer, keys, marks, clears] = JSON.parse(text.slice(start)) as Fields
  return { epoch: epoch!, position: Number(position), floor: Number(floor), writer, keys, marks, clears }
}

/** The property that makes an object a marker. A user's object that has it is stored as the marker `Object`. */
export const MARKER = '$cf'

/** Stands for a value that JSON lacks: `$cf` names its type, and `v` holds its contents. */
export interface Marker {
  $cf: string
  v?: unknown
}

/** The search starts at the `$`, which is rare in JSON, rather than at the quote before it. */
export function mayHoldMarkers(text: string): boolean {
  return text.includes('$cf":')
}

export type Bytes = ArrayBufferView | ArrayBuffer

/** The views of an `ArrayBuffer`, by the name that is both their marker and their `Symbol.toStringTag`. */
export const VIEWS = new Map<string, new (buffer: ArrayBuffer) => ArrayBufferView>(
  Object.entries({
    BigInt64Array,
    BigUint64Array,
    DataView,
    Float16Array,
    Float32Array,
    Float64Array,
    Int8Array,
    Int16Array,
    Int32Array,
    Uint8Array,
    Uint8ClampedArray,
    Uint16Array,
    Uint32Array,
  }),
)

/** The `Temporal` types, by the name that is both their marker and their `Symbol.toStringTag`. */
export const TEMPORALS = new Map<string, { from(contents: never): object }>(
  (
    [
      'Duration',
      'Instant',
      'PlainDate',
      'PlainDateTime',
      'PlainMonthDay',
      'PlainTime',
      'PlainYearMonth',
      'ZonedDateTime',
    ] as const
  ).map((name) => [`Temporal.${name}`, Temporal[name]]),
)

export function tagOf(value: object): string | undefined {
  return (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag]
}

export function bytesTypeOf(bytes: Bytes): string {
  return Buffer.isBuffer(bytes) ? 'Buffer' : tagOf(bytes)!
}

/** The memory of `bytes`, not a copy. */
export function memoryOf(bytes: Bytes): Buffer {
  return ArrayBuffer.isView(bytes) ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength) : Buffer.from(bytes)
}

/** A copy of `memory` as the given type. It owns its `ArrayBuffer`, so it reaches nobody else's bytes. */
export function copyAs(type: string, memory: Uint8Array): Bytes {
  const { buffer } = new Uint8Array(memory)
  if (type === 'ArrayBuffer') return buffer
  return type === 'Buffer' ? Buffer.from(buffer) : new (VIEWS.get(type)!)(buffer)
}

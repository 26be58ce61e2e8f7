/// <reference lib="esnext.temporal" preserve="true" />
type Primitive = string | number | bigint | boolean | null | undefined | void

/** What comes back as the type it went in as. */
type Kept =
  | Primitive
  | Date
  | ArrayBuffer
  | ArrayBufferView
  | Temporal.Duration
  | Temporal.Instant
  | Temporal.PlainDate
  | Temporal.PlainDateTime
  | Temporal.PlainMonthDay
  | Temporal.PlainTime
  | Temporal.PlainYearMonth
  | Temporal.ZonedDateTime

type Method = (...parameters: never[]) => unknown

/** Data that needs no mapping. Matching it first keeps a recursive JSON type from being unfolded without end. */
type Data = Kept | readonly Data[] | { readonly [name: string]: Data; toJSON?: never }

type IsMethod<Field> = unknown extends Field
  ? false
  : [NonNullable<Field>] extends [never]
    ? false
    : NonNullable<Field> extends Method
      ? true
      : false

type StoredFields<T> = { [Name in keyof T as IsMethod<T[Name]> extends true ? never : Name]: Stored<T[Name]> }

/** What readers get for a loader's `T`: a class instance becomes its `toJSON()` or its fields, and the rest stays. */
export type Stored<T> = unknown extends T
  ? T
  : T extends Data
    ? T
    : T extends Map<infer K, infer V>
      ? Map<Stored<K>, Stored<V>>
      : T extends ReadonlyMap<infer K, infer V>
        ? ReadonlyMap<Stored<K>, Stored<V>>
        : T extends Set<infer Item>
          ? Set<Stored<Item>>
          : T extends ReadonlySet<infer Item>
            ? ReadonlySet<Stored<Item>>
            : T extends { toJSON(): infer Json }
              ? Stored<Json>
              : T extends readonly unknown[]
                ? { [Index in keyof T]: Stored<T[Index]> }
                : StoredFields<T>

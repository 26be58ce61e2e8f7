import * as v from 'valibot'
import { InputError } from '../../base/errors.ts'
import type { AuditEntry, AuditPage, AuditQuery } from '../api-types.ts'
import type { Log, Place } from './log.ts'

type Via = AuditEntry['via']

const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0))
/** Where each log goes on. One that is not named has ended. */
const Cursor = v.pipe(v.string(), v.parseJson(), v.record(v.picklist(['admin', 'app']), v.tuple([whole, whole])))

function placesOf(cursor: string): Partial<Record<Via, Place>> {
  const parsed = v.safeParse(Cursor, Buffer.from(cursor, 'base64url').toString())
  if (parsed.success) return parsed.output
  throw new InputError('The cursor is not one that a search returned. Leave it out to start from the newest entry.')
}

function matcher({ q, id, since = -Infinity, ...query }: AuditQuery): (entry: AuditEntry) => boolean {
  const words = q?.trim().toLowerCase()
  const exact = (['actor', 'action', 'cache', 'via', 'outcome'] as const).filter((field) => query[field] !== undefined)
  return (entry) =>
    entry.time >= since &&
    exact.every((field) => entry[field] === query[field]) &&
    (id === undefined || entry.ids?.includes(id) === true) &&
    (!words || textOf(entry).includes(words))
}

function textOf({ id: _id, time: _time, duration: _duration, ...entry }: AuditEntry): string {
  return Object.values(entry).flat().join('\n').toLowerCase()
}

/** Merges the logs by time. */
export async function search(logs: Record<Via, Log>, query: AuditQuery): Promise<AuditPage> {
  const { limit = 50, cursor } = query
  const places = cursor ? placesOf(cursor) : undefined
  const matches = matcher(query)
  const vias = (['admin', 'app'] as const).filter((via) => (query.via ?? via) === via && (!places || via in places))

  const found = await Promise.all(
    vias.map(async (via) => {
      const hits: [AuditEntry, Place][] = []
      for await (const hit of logs[via].walk(places?.[via])) if (matches(hit[0]) && hits.push(hit) > limit) break
      return { via, hits }
    }),
  )

  const entries: AuditEntry[] = []
  const unread = (): typeof found => found.filter(({ hits }) => hits.length > 0)
  while (entries.length < limit && unread().length > 0) {
    const newest = unread().reduce((a, b) => (b.hits[0]![0].time > a.hits[0]![0].time ? b : a))
    entries.push(newest.hits.shift()![0])
  }
  const next = unread().map(({ via, hits }) => [via, hits[0]![1]] as const)
  const text = JSON.stringify(Object.fromEntries(next))
  return { entries, cursor: next.length === 0 ? null : Buffer.from(text).toString('base64url') }
}

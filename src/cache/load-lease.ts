import { ignore } from '../base/async.ts'
import type { Timeout } from '../base/timeouts.ts'
import type { Packed } from './contents.ts'
import { sameGeneration, type Slot } from './entries.ts'
import { currentOf, NO_LEASE, type Section, type StoredEntry } from './entry.ts'
import type { Flight } from './flight.ts'
import { isLower } from './row-version.ts'
import type { Space } from './space.ts'

/** With the polling of the waiters, another instance takes over from a dead one within 3 s. */
export const LOAD_LEASE_MS = 2200

/** Ends a load that was still queued when another instance took its lease. */
export const TAKEN_OVER = Symbol('taken over')

/** The entry with a new load lease on it. */
export function withLease(space: Space, slot: Slot): StoredEntry {
  const { runtime, entries } = space
  const entry = entries.orNew(slot)
  const holder = slot.entry === undefined ? entry.generation : runtime.stamp()
  return { ...entry, holder, leaseUntil: leaseEnd(space), leaseAsOf: runtime.view.position, queued: false }
}

function leaseEnd(space: Space): number {
  return Math.ceil(space.runtime.view.storeTime()) + LOAD_LEASE_MS
}

/**
 * A load lease that this instance was granted, and the fill that it allows. The lease only keeps others from loading.
 * What keeps an old value out is the generation:
 *
 *   A claims generation g and reads the row.       B commits, and invalidates, which removes the entry and so g.
 *   A fills: its swap finds no g, and stores nothing.
 */
export class LoadLease {
  readonly #space: Space
  readonly #granted: Slot
  readonly #holder: string
  readonly #flight: Flight
  #slot: Slot
  #beat: Timeout
  #renewing: Promise<void> | undefined
  #ended = false

  /** `flight` is voided if a renewal finds that the fill can no longer be stored. */
  constructor(space: Space, granted: Slot, flight: Flight) {
    this.#space = space
    this.#granted = this.#slot = granted
    this.#holder = granted.entry!.holder
    this.#flight = flight
    this.#beat = space.runtime.heartbeats.start(this.#renew)
  }

  /** Ends the lease, storing `packed` if it is given and still may be. Returns the slot if it was stored. */
  async end(packed: Packed | undefined): Promise<Slot | undefined> {
    this.#ended = true
    this.#space.runtime.heartbeats.stop(this.#beat)
    if (this.#renewing !== undefined) await this.#renewing
    let stores = false
    const slot = await this.#space.entries.update(this.#slot, (now) => {
      if (!sameGeneration(this.#granted, now)) return undefined
      const { entry, cell } = now
      stores = packed !== undefined && this.#mayStore(entry, cell.key, packed)
      const holds = entry.holder === this.#holder
      if (!stores) return holds ? { ...entry, ...NO_LEASE } : undefined
      const sections = this.#sectionsWith(entry, this.#space.contents.sectionOf(packed!, cell.step.version))
      return {
        ...entry,
        lineage: cell.lineage,
        holder: NO_LEASE.holder,
        leaseUntil: 0,
        leaseAsOf: 0,
        queued: false,
        sections,
      }
    })
    return stores && slot.cell.done && slot.entry !== undefined ? slot : undefined
  }

  #mayStore(entry: StoredEntry, redisKey: string, packed: Packed): boolean {
    const space = this.#space
    const granted = this.#granted.entry!
    if (entry.fence !== granted.fence || !space.admits(redisKey, packed)) return false
    const current = space.liveIn(entry)
    if (current === undefined) return true
    // After a takeover two loads run, and the first fill wins.
    if (current.version !== currentOf(granted, current.schema)?.version) return false
    return !isLower(packed.rowVersion, current.rowVersion)
  }

  /** Other schema versions keep their sections for as long as those are of use. */
  #sectionsWith({ sections }: StoredEntry, section: Section): Section[] {
    if (sections.length === 0) return [section]
    const others = sections.filter((other) => other.schema !== section.schema)
    const lasting = others.filter(({ storedAt, ttl, keep }) => storedAt + ttl + keep > section.storedAt)
    return [section, ...lasting]
  }

  readonly #renew = (): void => {
    const space = this.#space
    const stands = (slot: Slot): boolean =>
      sameGeneration(this.#granted, slot) && slot.entry.fence === this.#granted.entry!.fence
    const renewal = { leaseUntil: leaseEnd(space), queued: this.#flight.loading?.queued !== undefined }
    const renewed = space.entries.update(this.#slot, (slot) =>
      stands(slot) && slot.entry!.holder === this.#holder ? { ...slot.entry!, ...renewal } : undefined,
    )
    this.#renewing = renewed
      .then((slot) => void (this.#slot = slot), ignore)
      .then(() => {
        if (this.#ended) return
        if (!stands(this.#slot)) return space.flights.void(this.#flight)
        this.#beat = space.runtime.heartbeats.start(this.#renew)
        const { loading } = this.#flight
        if (this.#slot.entry!.holder !== this.#holder && !loading?.batched) loading?.queued?.refuse(TAKEN_OVER)
      })
  }
}

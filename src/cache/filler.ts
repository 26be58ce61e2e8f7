import { ignore } from '../base/async.ts'
import { sleep } from '../base/clock.ts'
import { StoreError } from '../base/errors.ts'
import { stampOf } from '../store/port.ts'
import { checkAttempt, isGuess } from './cells.ts'
import type { Slot } from './entries.ts'
import { NO_TAGS, NONE, type Section } from './entry.ts'
import type { Caller, Flight, Landing } from './flight.ts'
import { readFloor } from './floors.ts'
import { LOAD_LEASE_MS, LoadLease, TAKEN_OVER, withLease } from './load-lease.ts'
import type { Errand, Loaded } from './source.ts'
import type { Space } from './space.ts'

/** Loads that a waiter lets go first. If none of them left a value, it stops waiting and loads for itself. */
const MOST_HOLDERS = 3
/** Polls with no pause before them. A quick load is over long before the shortest timer fires. */
const EAGER_POLLS = 2

/** What a waiter has seen of other instances' load leases. */
interface Watch {
  began: number
  holders: Set<string>
  stamp: string
  stampSince: number
  polls: number
}

/** The miss: get the load lease or wait for its holder, load, and fill. */
export class Filler {
  readonly #space: Space

  constructor(space: Space) {
    this.#space = space
  }

  /** The slot's value, if it answers the flight. */
  hit(flight: Flight, { cell, entry }: Slot): Landing | undefined {
    const { contents, settings, runtime } = this.#space
    const section = this.#space.liveIn(entry)
    if (section === undefined || this.#space.held(cell.key)) return undefined
    const { step } = cell
    const left = contents.expiryOf(section, step.now) - step.now
    const leastLeft = flight.revalidates ? settings.refreshAhead * section.ttl : -this.#staleFor(section)
    if (left <= leastLeft) return undefined
    const item = contents.unpack(flight.id, section, step.now)
    if (item === undefined) return undefined
    const { epoch } = runtime.view
    return { item, source: 'l2', stale: left <= 0, sure: step.sequence, epoch, checked: step, keep: true }
  }

  /** `slot` is what the miss saw, or `undefined` to leave Redis out. */
  async fill(flight: Flight, caller: Caller, slot: Slot | undefined): Promise<Landing> {
    const space = this.#space
    const errand: Errand = { key: flight.key, id: flight.id, load: caller.load, patient: caller.patient, read: flight }
    let lease: LoadLease | undefined
    let claim: Slot | undefined
    try {
      const agreeing = slot === undefined && !space.settings.local ? undefined : space.agree()
      if (agreeing !== undefined) await agreeing
      const outcome = slot && (await this.#claim(flight, slot))
      if (outcome !== undefined && 'item' in outcome) return outcome
      claim = outcome
    } catch (error) {
      this.#bear(error)
      // A claim is a write, which a full Redis refuses even where a read would hit.
      const seen = slot && isGuess(slot.cell) ? await space.entries.read(flight.redisKey).catch(ignore) : undefined
      const hit = seen && this.hit(flight, seen)
      if (hit !== undefined) return hit
    }
    if (claim !== undefined) {
      const { entry, cell } = claim
      lease = new LoadLease(space, claim, flight)
      const expired = space.liveIn(entry)
      if (expired) errand.stale = () => space.contents.unpack(flight.id, expired, cell.step.now)?.take()
    }

    let floor = NONE
    /** A later caller may have begun after the floor was raised again. */
    let floorSince = Infinity
    let loaded: Loaded | undefined
    try {
      try {
        if ((slot || flight.alone) && space.settings.rowVersion) {
          floorSince = ++space.runtime.sequence
          floor = await readFloor(space.runtime.records, space.name, flight.id)
        }
        if (claim && space.adoption && errand.stale === undefined && floor === NONE) {
          loaded = await space.adoption.take(flight, claim)
        }
      } catch (error) {
        this.#bear(error)
        lease?.end(undefined).catch(ignore)
        lease = undefined
      }
      loaded ??= await (floor === NONE ? space.source.load(errand) : space.source.loadFrom(floor, errand))
    } catch (error) {
      await lease?.end(undefined).catch(ignore)
      if (error !== TAKEN_OVER) throw error
      const seen = await space.entries.read(flight.redisKey).catch(() => undefined)
      return (seen && this.hit(flight, seen)) ?? this.fill(flight, caller, seen)
    }
    return await this.#store(loaded, lease, Math.min(loaded.loading.sequence, floorSince))
  }

  /** A fill goes on without a store that fails. */
  #bear(error: unknown): void {
    if (!(error instanceof StoreError)) throw error
    this.#space.runtime.troubled(error)
  }

  async #store({ packed, loading, storable }: Loaded, lease: LoadLease | undefined, sure: number): Promise<Landing> {
    const { runtime, contents, settings } = this.#space
    const { item } = packed
    let checked: Landing['checked'] = { sequence: sure, continuity: loading.continuity }
    let keep = false
    try {
      const stored = await lease?.end(storable ? packed : undefined)
      if (stored !== undefined) {
        const section = stored.entry!.sections[0]!
        contents.date(item, section, stored.cell.step.now)
        this.#space.wrote(stored.cell.key, section)
        checked = stored.cell.step
        keep = true
      }
    } catch (error) {
      runtime.troubled(error)
      // A full Redis refuses the fill but takes a removal, which spares the waiters the rest of the lease.
      lease?.end(undefined).catch(ignore)
    }
    if (settings.local && storable) {
      contents.date(item, contents.sectionOf(packed, 0), runtime.clock.now())
      keep = true
    }
    return { item, source: 'load', stale: loading.tainted, sure, epoch: loading.epoch, checked, keep }
  }

  /** Gives another's fill, or the slot with this instance's load lease, or `undefined` to load without storing. */
  async #claim(flight: Flight, slot: Slot): Promise<Landing | Slot | undefined> {
    const space = this.#space
    const { clock } = space.runtime
    let watch: Watch | undefined
    for (let attempt = 1; !space.held(flight.redisKey);) {
      if (slot.entry !== undefined && slot.entry.holder !== NONE) {
        watch ??= { began: clock.now(), holders: new Set(), stamp: '', stampSince: 0, polls: 0 }
      }
      if (watch !== undefined && this.#isTaken(flight, slot, watch)) {
        const waited = clock.now() - watch.began
        if (watch.holders.size > MOST_HOLDERS) return undefined
        if (waited >= space.settings.loadTimeout) throw space.source.timeoutError('did not answer on another instance')
        if (++watch.polls > EAGER_POLLS) await sleep(clock, Math.min(Math.max(waited / 8, 2), 50))
        slot = await space.entries.read(flight.redisKey)
      } else {
        checkAttempt(attempt++)
        slot = await space.entries.write(slot, withLease(space, slot))
        if (slot.cell.done && slot.entry !== undefined) return slot
      }
      const hit = this.hit(flight, slot)
      if (hit !== undefined) return hit
    }
    return undefined
  }

  /** Whether another's load lease is worth waiting for. */
  #isTaken(flight: Flight, { cell, entry }: Slot, watch: Watch): boolean {
    if (entry === undefined || entry.holder === NONE) return false
    // The holder's slots may all be taken by loads that wait for this instance, as the outer load here waits for it.
    if (entry.queued && flight.outers?.some((outer) => !outer.ended)) return false
    const { runtime, name, settings } = this.#space
    const now = runtime.clock.now()
    const stamp = stampOf(cell.text)
    if (stamp !== watch.stamp) Object.assign(watch, { stamp, stampSince: now })
    watch.holders.add(entry.holder)
    if (runtime.view.storeTime(now) >= entry.leaseUntil) return false
    // This needs no wall clock: a living holder would have renewed the lease by now, or ended it.
    if (now - watch.stampSince >= Math.min(LOAD_LEASE_MS, settings.loadTimeout)) return false
    return !runtime.view.marks.voids(name, { asOf: entry.leaseAsOf, tags: NO_TAGS })
  }

  #staleFor(section: Section): number {
    return Math.min(section.keep, this.#space.settings.staleWhileRevalidate)
  }
}

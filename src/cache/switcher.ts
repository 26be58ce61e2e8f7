import { Turns } from '../base/async.ts'
import { NoPreviousValueError, StoreError } from '../base/errors.ts'
import type { Packed } from './contents.ts'
import { sameGeneration, type Slot } from './entries.ts'
import { currentOf, endOf, NO_LEASE, previousOf, type Section, type StoredEntry } from './entry.ts'
import { readFloor } from './floors.ts'
import { noticesFor, notConfirmed } from './invalidator.ts'
import { isLower } from './row-version.ts'
import type { Space } from './space.ts'

/** How long a generation is kept for a step that is about to follow. */
const STEP_MS = 5000

/** What a change did to L2. */
export interface Outcome {
  /** The value that now stands, if any does. */
  section?: Section | undefined
  previous?: Section | undefined
  /** A version that no later value falls below. */
  version?: number
  /** Whether the entry must go, because the change could not be stored. */
  remove?: boolean
}

/** Changes that replace a key's value in place. Each ends by telling the fleet, as an invalidation does. */
export class Switcher {
  /** So that this instance's changes of one key take effect in the order of the calls. */
  readonly turns = new Turns()
  readonly #space: Space

  constructor(space: Space) {
    this.#space = space
  }

  /**
   * Takes a ticket, loads, and switches unless a later ticket has. One that loses, or whose generation has ended, still
   * tells the fleet: what stands was loaded after it began, but the news of that may not have arrived everywhere.
   */
  async refresh(key: unknown, id: string, confirm: boolean, bulk: boolean): Promise<Outcome> {
    const space = this.#space
    const { entries, runtime, settings, source } = space
    let ticket: Slot
    let floor: string | undefined
    try {
      ticket = await this.#turn(id, () =>
        entries.update(entries.guess(space.redisKey(id)), (slot) => {
          const entry = this.#keptFor(slot, 2 * settings.loadTimeout + STEP_MS)
          return { ...entry, ticket: entry.ticket + 1 }
        }),
      )
      if (settings.rowVersion !== undefined) floor = await readFloor(runtime.records, space.name, id)
    } catch (error) {
      if (bulk) throw error
      return this.#commit(key, id, confirm, Promise.reject(error))
    }
    const errand = { key, id, patient: bulk }
    const { packed, storable } = await (floor === undefined ? source.load(errand) : source.loadFrom(floor, errand))
    const switching = this.#turn(id, () => this.#switch(ticket, packed, storable))
    return this.#commit(key, id, confirm, switching)
  }

  /** `pack` is given the position from which the value is dated. */
  set(key: unknown, id: string, pack: (asOf: number) => Packed, confirm: boolean): Promise<Outcome> {
    const space = this.#space
    const { entries, contents, runtime } = space
    const storing = this.#turn(id, async (): Promise<Outcome> => {
      const redisKey = space.redisKey(id)
      // A value is only ever swapped against a stamp. Against a missing key, a late command could undo an invalidation.
      // A void value does not keep its entry, since the sweeper may remove it at any moment.
      const lasts = ({ entry }: Slot): boolean =>
        entry !== undefined && (space.liveIn(entry) ? endOf(entry) : entry.keepUntil) > runtime.view.storeTime() + 1000
      const seen = space.loads
        ? await entries.probe(redisKey)
        : await entries.update(entries.guess(redisKey), (slot) =>
            lasts(slot) ? undefined : this.#keptFor(slot, STEP_MS),
          )
      const { position } = runtime.view
      let outcome: Outcome = {}
      await entries.update(seen, (slot) => {
        outcome = { remove: true }
        const current = space.liveIn(slot.entry)
        // A row may have changed again before its `set` arrives. All that is known is that it is later than the lower
        // version it replaces, so any mark since that one's load counts against it, on a tag that is new to it too.
        const packed = pack(space.loads && current ? current.asOf : position)
        if (!sameGeneration(seen, slot) || !space.admits(redisKey, packed)) return undefined
        if (space.loads && !this.#succeeds(key, id, slot.entry, packed)) return undefined
        const kept = current !== undefined && isLower(packed.rowVersion, current.rowVersion)
        const section = kept ? current : contents.sectionOf(packed, slot.cell.step.version)
        outcome = { section }
        return switched(slot.entry, slot.entry.ticket + 1, [section])
      })
      return outcome
    })
    return this.#commit(key, id, confirm, storing)
  }

  /** The previous value becomes the current one under a new version, and the current one the previous. */
  rollback(key: unknown, id: string, confirm: boolean): Promise<Outcome> {
    const space = this.#space
    const { entries, runtime, settings } = space
    const rolling = this.#turn(id, async () => {
      let outcome: Outcome = {}
      await entries.update(await entries.probe(space.redisKey(id)), ({ entry, cell }) => {
        const current = currentOf(entry, settings.schema)
        const target = this.previousIn(entry)
        if (target === undefined) {
          throw new NoPreviousValueError(
            `${cell.key} has no previous value. A refresh keeps one, until an invalidation or the next reload.`,
          )
        }
        const asOf = runtime.view.position
        const tags = target.tags.map(([tag]) => [tag, asOf] as const)
        const storedAt = Math.floor(runtime.view.storeTime())
        const section: Section = { ...target, kind: 'c', version: cell.step.version, asOf, tags, storedAt }
        outcome = { section, previous: current }
        return switched(entry!, entry!.ticket + 1, [section, { ...current!, kind: 'p' }])
      })
      return outcome
    })
    return this.#commit(key, id, confirm, rolling)
  }

  /** Ends freshness in every schema version, and fences the fills in flight. */
  expire(key: unknown, id: string, confirm: boolean): Promise<Outcome> {
    const { entries, runtime } = this.#space
    const expiring = this.#turn(id, async () => {
      // Unlike a read under the L1 lease, a probe learns of a new epoch, whose entries would otherwise seem absent.
      await entries.update(await entries.probe(this.#space.redisKey(id)), ({ entry }) => {
        if (entry === undefined) return undefined
        const now = Math.floor(runtime.view.storeTime())
        const expired = (section: Section): Section => {
          const ttl = Math.max(0, Math.min(section.ttl, now - section.storedAt))
          return section.kind === 'c' ? { ...section, kind: 'x', ttl } : section
        }
        const sections = entry.sections.map(expired)
        return { ...entry, ...NO_LEASE, fence: entry.fence + 1, expired: entry.ticket, sections }
      })
      return {}
    })
    return this.#commit(key, id, confirm, expiring)
  }

  /** The value that a rollback would bring back. An invalidation of either value takes both. */
  previousIn(entry: StoredEntry | undefined): Section | undefined {
    const { settings, runtime, name } = this.#space
    const pair = [previousOf(entry, settings.schema), currentOf(entry, settings.schema)]
    return pair.every((section) => section && !runtime.view.marks.invalidates(name, section)) ? pair[0] : undefined
  }

  /** Whether a `set` can stand in for a load. Where it cannot, it invalidates. */
  #succeeds(key: unknown, id: string, entry: StoredEntry, packed: Packed): boolean {
    const { contents, source, runtime } = this.#space
    const current = this.#space.liveIn(entry)
    // After `expire`, or while a refresh loads, the source may be ahead of this value too, and only a load can tell.
    if (current?.kind !== 'c' || entry.ticket > entry.switched) return false
    if (!isLower(current.rowVersion, packed.rowVersion)) return false
    // A tag that neither the call nor the definition accounts for came from the loader, which might now give others.
    const lost = new Set(current.tags.map(([tag]) => tag)).difference(new Set(packed.tags.map(([tag]) => tag)))
    if (lost.size === 0) return true
    const item = contents.unpack(id, current, runtime.clock.now())
    return lost.isSubsetOf(new Set(source.tagsOf(key, item?.take())))
  }

  async #switch(ticket: Slot, packed: Packed, storable: boolean): Promise<Outcome> {
    const space = this.#space
    const { version } = ticket.cell.step
    // The epoch changed under the ticket, so nothing is known of the entry.
    if (ticket.entry === undefined) return { version, remove: true }
    const number = ticket.entry.ticket
    let outcome: Outcome = {}
    // Giving up swaps nothing, so it would not find that a later ticket has switched, whose value must then stay.
    const usable = storable && space.admits(ticket.cell.key, packed)
    await space.entries.update(usable ? ticket : await space.entries.probe(ticket.cell.key), (slot) => {
      const current = space.liveIn(slot.entry)
      outcome = { section: current, version }
      if (!sameGeneration(ticket, slot) || slot.entry.switched > number) return undefined
      outcome = { version, remove: true }
      if (!storable || !space.admits(slot.cell.key, packed)) return undefined
      // This load began before an `expire`, so any value that is fresh again was loaded after it.
      const expired = number <= slot.entry.expired
      if (
        current !== undefined &&
        ((expired && current.kind === 'c') || isLower(packed.rowVersion, current.rowVersion))
      ) {
        outcome = { section: current }
        return switched(slot.entry, number, [current])
      }
      const loaded = space.contents.sectionOf(packed, slot.cell.step.version)
      const section: Section = expired ? { ...loaded, kind: 'x', ttl: 0 } : loaded
      const old = currentOf(slot.entry, section.schema)
      const previous = old && !space.runtime.view.marks.invalidates(space.name, old) ? old : undefined
      outcome = { section, previous }
      return switched(slot.entry, number, previous ? [section, { ...previous, kind: 'p' }] : [section])
    })
    return outcome
  }

  #keptFor(slot: Slot, ms: number): StoredEntry {
    const { entries, runtime } = this.#space
    const entry = entries.orNew(slot)
    return { ...entry, keepUntil: Math.max(entry.keepUntil, Math.ceil(runtime.view.storeTime()) + ms) }
  }

  #turn<Result>(id: string, task: () => Promise<Result>): Promise<Result> {
    return this.turns.take([id], () => this.#space.agree()?.then(task) ?? task())
  }

  /** A swap whose outcome is unknown is retried only as an invalidation. */
  #commit(key: unknown, id: string, confirm: boolean, swapping: Promise<Outcome>): Promise<Outcome> {
    const space = this.#space
    const { runtime } = space
    const target = { cache: space.name, keys: [key] }
    const announce = async (outcome: Outcome): Promise<Outcome> => {
      if (outcome.section !== undefined) space.wrote(space.redisKey(id), outcome.section)
      try {
        await runtime.invalidator.announce([noticesFor(runtime, space, key, id, outcome.remove === true)], confirm)
      } catch (error) {
        throw runtime.invalidator.owe(target, {}, error)
      }
      return outcome
    }
    const invalidate = async (error: unknown): Promise<never> => {
      if (!(error instanceof StoreError)) throw error
      await runtime.invalidator.invalidate(target, {}, confirm)
      throw notConfirmed(error)
    }
    return runtime.changes.track(swapping.then(announce, invalidate))
  }
}

/** Drops the other schema versions, and fences the fills in flight but not the later tickets. */
function switched(entry: StoredEntry, ticket: number, sections: Section[]): StoredEntry {
  const latest = Math.max(entry.ticket, ticket)
  const keepUntil = latest === ticket ? 0 : entry.keepUntil
  return { ...entry, ...NO_LEASE, fence: entry.fence + 1, ticket: latest, switched: ticket, keepUntil, sections }
}

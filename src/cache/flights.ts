import { CycleError } from '../base/errors.ts'
import { PassingMap } from '../base/passing-map.ts'
import type { Slot } from './entries.ts'
import { Caller, Flight, type Landing, type Waiter } from './flight.ts'
import { Filler } from './filler.ts'
import { Item } from './item.ts'
import { Loading, type Awaited } from './loading.ts'
import { Lookups } from './lookups.ts'
import type { Space } from './space.ts'
import type { Load } from './types.ts'

/** If the waiter is a loader's, notes that this load waits for the flight, or returns the cycle that it would close. */
function nest(flight: Flight, { caller: { scope } }: Waiter): Awaited[] | undefined {
  if (!(scope instanceof Loading) || scope.ended) return undefined
  const cycle = scope.waitFor(flight)
  if (cycle === undefined) (flight.outers ??= []).push(scope)
  return cycle
}

/** One cache's reads in flight: who shares one, and who may take its result. */
export class Flights {
  readonly filler: Filler
  readonly #space: Space
  readonly #lookups: Lookups
  readonly #reads = new PassingMap<string, Flight>()
  readonly #revalidations = new PassingMap<string, Flight>()

  constructor(space: Space) {
    this.#space = space
    this.filler = new Filler(space)
    this.#lookups = new Lookups(space)
  }

  /** Answers `waiter` from L2 or the source. */
  board(key: unknown, id: string, waiter: Waiter): void {
    const shared = this.#reads.get(id)
    if (shared === undefined) return this.#lookups.start(this.#open(key, id, waiter))
    const cycle = nest(shared, waiter)
    if (cycle === undefined) shared.waiters.push(waiter)
    else this.#breakCycle(shared, cycle, waiter)
  }

  #open(key: unknown, id: string, waiter: Waiter): Flight {
    const flight = new Flight(this.#space, key, id, false, waiter)
    nest(flight, waiter)
    this.#reads.set(id, flight)
    return flight
  }

  /** A cycle through a call of `loadMany` may be none at all between its keys, which a load of this key alone shows. */
  #breakCycle(shared: Flight, cycle: Awaited[], waiter: Waiter): void {
    if (!cycle.some((read) => read.loading?.batched)) {
      const path = cycle.map((read) => read.label).join(' → ')
      return waiter.reject(new CycleError(`A loader waits for its own result: ${path}.`))
    }
    shared.voided = true
    const flight = this.#open(shared.key, shared.id, waiter)
    flight.alone = true
    // Redis is left out, since the load lease there is the batch's.
    this.miss(flight, undefined)
  }

  /** Reloads in the background, unless L2 already has a fresher value. */
  revalidate(key: unknown, id: string, load: Load<any, unknown> | undefined): void {
    const space = this.#space
    if (this.#revalidations.get(id) || !(space.loads || load) || space.backoff.holding(id)) return
    const { promise, resolve, reject } = Promise.withResolvers<unknown>()
    const flight = new Flight(space, key, id, true, { caller: new Caller(space, load, false), resolve, reject })
    this.#revalidations.set(id, flight)
    space.runtime.background(promise)
    this.#lookups.start(flight)
  }

  forget(id: string): void {
    const read = this.#reads.get(id)
    if (read !== undefined) this.void(read)
    const revalidation = this.#revalidations.get(id)
    if (revalidation !== undefined) this.void(revalidation)
  }

  forgetAll(): void {
    for (const [, flight] of [...this.#reads.entries(), ...this.#revalidations.entries()]) this.void(flight)
  }

  /** Under a live L1 lease the change cannot be confirmed yet, so those already waiting may still take the result. */
  void(flight: Flight): void {
    if (!this.#detach(flight)) return
    const { runtime } = this.#space
    flight.voided = true
    if (runtime.view.trusted) flight.passed = ++runtime.sequence
    else if (flight.loading !== undefined) {
      const { waiters, loading } = flight
      flight.waiters = waiters.filter((waiter) => waiter.caller.since < loading.sequence)
      for (const waiter of waiters)
        if (waiter.caller.since >= loading.sequence) this.board(flight.key, flight.id, waiter)
    }
  }

  /** Goes on with a flight that L2 did not answer. `slot` is `undefined` if Redis is left out. */
  miss(flight: Flight, slot: Slot | undefined): void {
    const space = this.#space
    const first = space.loads ? flight.waiters[0] : flight.waiters.find((waiter) => waiter.caller.load)
    if (first === undefined) return this.#landEmpty(flight, slot)
    const backsOff = flight.revalidates || space.rescue !== undefined
    const failure = backsOff ? space.backoff.holding(flight.id) : undefined
    if (failure?.error !== undefined) return this.#fail(flight, failure.error)

    const { caller } = first
    const landed = (landing: Landing): void => {
      if (landing.source === 'l2') this.#lookups.hit()
      // A reload that cannot be stored would otherwise be repeated on every read.
      if (flight.revalidates && !landing.keep && !flight.voided) space.backoff.failed(flight.id, undefined)
      else space.backoff.forget(flight.id)
      this.land(flight, landing, space.runtime.clock.now())
    }
    const failed = (error: unknown): void => {
      if (backsOff && !flight.voided) space.backoff.failed(flight.id, error)
      this.#fail(flight, error)
    }
    caller.context.runInAsyncScope(() => void this.filler.fill(flight, caller, slot).then(landed, failed))
  }

  /**
   * P1 for shared reads. A caller that joined after the load began may have begun after an invalidation, too. It takes
   * the result only if a later step, or a live L1 lease, shows that there was none. Otherwise it takes the next flight.
   */
  land(flight: Flight, landing: Landing, now: number): void {
    const space = this.#space
    const { view } = space.runtime
    const { item, checked } = landing
    this.#detach(flight)
    let answers = landing.sure
    let kept = false
    const { overtaken } = flight
    if (overtaken !== undefined && item.version! < overtaken.version) answers = Math.min(answers, overtaken.since)
    else if (landing.epoch === view.epoch && !view.marks.voids(space.name, item)) {
      answers = checked.sequence
      const continuous = checked.continuity === view.continuity
      if (continuous && flight.voided) answers = Math.max(answers, flight.passed)
      else if (continuous) {
        if (now < view.trustedUntil) answers = Infinity
        kept = landing.keep
      }
    }
    if (kept) space.keep(item, flight.key)
    else this.servedPastL1(item)
    for (const waiter of flight.waiters) {
      if (waiter.caller.since < answers || flight.revalidates) waiter.resolve(landing)
      else this.board(flight.key, flight.id, waiter)
    }
    if (landing.source === 'l2' && !flight.revalidates && now >= item.quietUntil) {
      const { caller } = flight.waiters[0]!
      caller.context.runInAsyncScope(() => this.revalidate(flight.key, flight.id, caller.load))
    }
  }

  /** After a version that L1 does not keep, it must neither hold nor be given an earlier one. */
  servedPastL1({ id, version }: Item): void {
    if (version === undefined) return
    const { l1, runtime } = this.#space
    if ((l1?.get(id)?.version ?? Infinity) < version) l1!.delete(id)
    for (const other of [this.#reads.get(id), this.#revalidations.get(id)]) {
      if (other === undefined) continue
      other.overtaken ??= { version, since: ++runtime.sequence }
      other.overtaken.version = Math.max(other.overtaken.version, version)
    }
  }

  #landEmpty(flight: Flight, slot: Slot | undefined): void {
    const { view, clock } = this.#space.runtime
    const checked = slot?.cell.step ?? { sequence: Infinity, continuity: -1 }
    const item = new Item(flight.id, undefined)
    const { sequence: sure } = checked
    this.land(
      flight,
      { item, source: 'none', stale: false, sure, epoch: view.epoch, checked, keep: false },
      clock.now(),
    )
  }

  #fail(flight: Flight, error: unknown): void {
    this.#detach(flight)
    for (const waiter of flight.waiters) waiter.reject(error)
  }

  #detach(flight: Flight): boolean {
    const flights = flight.revalidates ? this.#revalidations : this.#reads
    return flights.get(flight.id) === flight && flights.delete(flight.id)
  }
}

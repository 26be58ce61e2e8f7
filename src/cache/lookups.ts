import type { Cell, Question } from './cells.ts'
import type { Slot } from './entries.ts'
import type { Flight } from './flight.ts'
import type { Space } from './space.ts'

/** After so many misses in a row the next is likely one too, so its read is skipped: a claim reads as well. */
const COLD_STREAK = 16

/** The lookups of one tick. Their misses go on together, so that they share one call of `loadMany`. */
interface Wave {
  open: number
  misses: [Flight, Slot | undefined][]
}

/** A flight's read of L2. */
class Lookup implements Question {
  readonly redisKey: string
  readonly flight: Flight
  readonly wave: Wave | undefined
  readonly #lookups: Lookups

  constructor(lookups: Lookups, flight: Flight, wave: Wave | undefined) {
    this.redisKey = flight.redisKey
    this.flight = flight
    this.wave = wave
    this.#lookups = lookups
  }

  answered(cell: Cell): void {
    this.#lookups.answered(this, cell)
  }

  failed(error: unknown): void {
    this.#lookups.failed(this, error)
  }
}

/** The first step of every flight: land it on an L2 hit, or pass it on as a miss. */
export class Lookups {
  readonly #space: Space
  #wave: Wave | undefined
  #misses = 0

  constructor(space: Space) {
    this.#space = space
  }

  start(flight: Flight): void {
    const { runtime, settings, entries, flights, loads } = this.#space
    if (settings.local || runtime.view.suspended) return flights.miss(flight, undefined)
    if (loads && this.#misses >= COLD_STREAK && !flight.revalidates && this.#space.rescue === undefined) {
      return flights.miss(flight, entries.guess(flight.redisKey))
    }
    entries.cells.ask(new Lookup(this, flight, settings.loadMany && this.#joinWave()))
  }

  hit(): void {
    this.#misses = 0
  }

  answered(lookup: Lookup, cell: Cell): void {
    const { entries, flights } = this.#space
    const slot = entries.open(cell)
    const landing = flights.filler.hit(lookup.flight, slot)
    if (landing === undefined) {
      this.#misses++
      return this.#missed(lookup, slot)
    }
    this.#misses = 0
    flights.land(lookup.flight, landing, cell.step.now)
    if (lookup.wave !== undefined) this.#leave(lookup.wave)
  }

  failed(lookup: Lookup, error: unknown): void {
    this.#space.runtime.troubled(error)
    this.#missed(lookup, undefined)
  }

  #missed({ flight, wave }: Lookup, slot: Slot | undefined): void {
    if (wave === undefined) return this.#space.flights.miss(flight, slot)
    wave.misses.push([flight, slot])
    this.#leave(wave)
  }

  #joinWave(): Wave {
    if (this.#wave === undefined) {
      const wave = (this.#wave = { open: 1, misses: [] })
      this.#space.runtime.clock.endOfTick(() => {
        this.#wave = undefined
        this.#leave(wave)
      })
    }
    this.#wave.open++
    return this.#wave
  }

  #leave(wave: Wave): void {
    if (--wave.open === 0) for (const [flight, slot] of wave.misses) this.#space.flights.miss(flight, slot)
  }
}

import type { Cancel } from '../base/clock.ts'
import type { Runtime } from '../cache/runtime.ts'
import { LEASE_MS } from '../store/port.ts'
import type { SessionsLostEvent } from './events.ts'
import type { Witness } from './vault.ts'

const LINEAGES_REMEMBERED = 1000

/** Tells once of each lineage that has ended, and of a journal that this instance lacks. */
export class Losses {
  readonly #runtime: Runtime
  readonly #event: SessionsLostEvent
  readonly #told = new Set<string>()
  /** For each shard's lineage, a record by which to ask that shard again. */
  readonly #probes = new Map<string, string>()
  #alerted = false
  #cancelProbe: Cancel | undefined

  constructor(runtime: Runtime, event: SessionsLostEvent) {
    this.#runtime = runtime
    this.#event = event
    // The records have a connection of their own, which may follow a failover a moment after the control record's.
    runtime.events.on('reset', this.#probeLater)
    runtime.onClose(() => this.#cancelProbe?.())
  }

  readonly witness: Witness = (record, lineage, found) => {
    if (found !== undefined && found.lineage !== lineage) this.#tell(found.lineage)
    if (found?.seen !== undefined && !this.#event.journal) this.#alert()
    if (this.#probes.has(lineage)) return
    this.#probe()
    this.#probes.set(lineage, record)
  }

  /** A server that restarted empty has no old record to give it away. */
  #probe(): void {
    for (const [lineage, record] of this.#probes) {
      this.#runtime.records.look(record).then((now) => now.lineage === lineage || this.#tell(lineage), this.#probeLater)
    }
  }

  readonly #probeLater = (): void => {
    if (this.#runtime.closed) return
    this.#cancelProbe ??= this.#runtime.clock.background(LEASE_MS, () => {
      this.#cancelProbe = undefined
      this.#probe()
    })
  }

  #alert(): void {
    if (this.#alerted) return
    this.#alerted = true
    const { cache } = this.#event
    const message =
      `Other instances keep a journal for '${cache}' and this one does not, so a failover could undo its ` +
      'revocations. Give all instances the same journal.'
    this.#runtime.events.alert({ kind: 'journal-missing', cache, message })
  }

  #tell(lineage: string): void {
    this.#probes.delete(lineage)
    if (this.#told.has(lineage)) return
    if (this.#told.size >= LINEAGES_REMEMBERED) this.#told.clear()
    this.#told.add(lineage)
    this.#runtime.events.emit('sessionsLost', this.#event)
  }
}

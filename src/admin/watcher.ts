import { ignore } from '../base/async.ts'
import type { Runtime } from '../cache/runtime.ts'
import { Alerts } from './alerts/alerts.ts'
import type { AlertSettings } from './alerts/options.ts'
import { finding, findings, findingsIn, type Finding } from './alerts/rules.ts'
import { takeCensus } from './fleet/census.ts'
import { listen } from './fleet/channel.ts'
import { Fleet } from './fleet/fleet.ts'
import { Report, REPORT_CHANNEL, STEP_MS, type Census } from './fleet/report.ts'

const CENSUS_EVERY_MS = 10_000
/** A census that takes long is followed by a pause this many times as long. */
const CENSUS_PAUSE = 50
const DOWN_FOR_STEPS = 3
const MOST_INCIDENTS = 200

/** Listens to the fleet's reports, and turns them into history and alerts. */
export class Watcher {
  readonly fleet: Fleet
  readonly alerts: Alerts
  settings: AlertSettings
  readonly #runtime: Runtime
  readonly #name: () => string
  #incidents: Finding[] = []
  #steppedAt: number
  #downFor = 0
  #judging = false
  #census: Census | undefined
  #censusDue = 0

  constructor(runtime: Runtime, name: () => string, settings: AlertSettings) {
    this.#runtime = runtime
    this.#name = name
    this.#steppedAt = runtime.clock.now()
    this.settings = settings
    this.fleet = new Fleet(runtime)
    this.alerts = new Alerts(runtime)
    // This instance's own reports come directly, so that they arrive without Redis too.
    listen(runtime, REPORT_CHANNEL, Report, (report) => void (report.id !== runtime.id && this.hear(report)))
  }

  hear(report: Report): void {
    for (const found of findingsIn(report, this.fleet, this.settings.thresholds)) {
      if (this.#incidents.length < MOST_INCIDENTS) this.#incidents.push(found)
    }
    this.fleet.hear(report)
  }

  /** A census that is not reported yet. */
  takeCensus(): Census | undefined {
    const census = this.#census
    this.#census = undefined
    return census
  }

  /** Called after each of this instance's reports. */
  step(): void {
    const { clock, up, events } = this.#runtime
    const now = clock.now()
    this.fleet.review(!up || now - this.#steppedAt > 2 * STEP_MS)
    this.#steppedAt = now
    this.#downFor = up ? 0 : this.#downFor + 1
    if (up && now >= this.#censusDue && this.#isFirstWatcher()) void this.#count()
    if (!this.#judging) this.#judge().catch(events.report)
  }

  #isFirstWatcher(): boolean {
    return this.fleet.living.every(({ report }) => !report.watching || report.id >= this.#runtime.id)
  }

  async #count(): Promise<void> {
    const { clock } = this.#runtime
    const names = new Set(this.fleet.living.flatMap(({ report }) => report.caches.map(({ name }) => name)))
    const startedAt = clock.now()
    this.#censusDue = Infinity
    // Trouble with Redis is told by other means, and a missing census only leaves the figure as it was.
    this.#census = (await takeCensus(this.#runtime, [...names]).catch(ignore)) ?? undefined
    this.#censusDue = startedAt + Math.max(CENSUS_EVERY_MS - STEP_MS / 2, (clock.now() - startedAt) * CENSUS_PAUSE)
  }

  async #judge(): Promise<void> {
    const found = [...this.#incidents, ...findings(this.fleet, this.settings.thresholds)]
    if (this.#downFor >= DOWN_FOR_STEPS) {
      const name = this.#name()
      found.push(finding('store-down', name, `${name} cannot reach Redis. Its reads go to the source.`))
    }
    this.#incidents = []
    this.#judging = true
    await this.alerts.update(found, this.settings).finally(() => (this.#judging = false))
  }
}

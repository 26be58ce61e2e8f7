import { randomUUID } from 'node:crypto'
import { InputError } from '../../base/errors.ts'
import type { Runtime } from '../../cache/runtime.ts'
import { checkOptions } from '../../values/options.ts'
import type { Alert } from '../api-types.ts'
import { fleetTime } from '../time.ts'
import type { Finding } from './rules.ts'
import { parseThresholds, type ThresholdOptions, type Thresholds } from './thresholds.ts'
import { Webhook, type WebhookOptions } from './webhook.ts'

declare module '../../cache/events.ts' {
  interface CacheEvents {
    /** An alert has ended: its condition was not seen for a minute. */
    alertResolved: [alert: Alert]
  }
}

export interface AlertOptions {
  /** Gets a POST when an alert fires and when it is resolved. */
  webhook?: WebhookOptions | undefined
  thresholds?: ThresholdOptions | undefined
  /** Kinds of alert that never fire. */
  mute?: readonly string[] | undefined
}

export interface AlertSettings {
  webhook: Webhook | undefined
  thresholds: Thresholds
  mute: ReadonlySet<string>
}

export function parseAlertOptions(options: AlertOptions = {}): AlertSettings {
  checkOptions(options, ['webhook', 'thresholds', 'mute'], 'alerts')
  const { webhook, thresholds, mute = [] } = options
  if (!Array.isArray(mute) || mute.some((kind) => typeof kind !== 'string')) {
    throw new InputError("alerts.mute must be an array of kinds, such as ['hit-rate-drop'].")
  }
  return {
    webhook: webhook === undefined ? undefined : new Webhook(webhook),
    thresholds: parseThresholds(thresholds),
    mute: new Set(mute),
  }
}

const RECORD = 'alerts'
const KEPT_MS = 30 * 86_400_000
const RESOLVE_AFTER_MS = 60_000
/** A firing alert is written again only this often. */
const TOUCH_EVERY_MS = 10_000
const MOST_FIRING = 100
const MOST_RESOLVED = 50
/** With these, some instance may be serving an old value. */
const CRITICAL = new Set([
  'invalidation-failed',
  'invalidation-backlog',
  'store-down',
  'feed-failed',
  'feed-lag',
  'purge-failed',
  'verify-mismatch',
])

interface Tracked {
  alert: Alert
  seenAt: number
  /** What an instance has undertaken to tell the webhook. */
  posted?: 'firing' | 'resolved'
}

/** As stored. */
interface Ledger {
  format: 1
  alerts: Tracked[]
}

/** The next ledger, and what the instance that stores it must announce. */
interface Step {
  ledger: Ledger
  events: Alert[]
  posts: Alert[]
}

const isFiring = ({ alert }: Tracked): boolean => alert.resolvedAt === null

/**
 * The fleet's alerts. Every watching instance judges the same reports and merges its findings into one record. The one
 * whose write changes an alert announces it, so it is announced once. Without Redis each goes on with its own copy.
 */
export class Alerts {
  readonly #runtime: Runtime
  #ledger: Ledger = { format: 1, alerts: [] }
  /** Alerts that began without Redis, and are not in the record yet. */
  readonly #unshared = new Set<string>()

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** Those that are firing, then those that were resolved, each newest first. */
  get all(): Alert[] {
    return this.#ledger.alerts.map(({ alert }) => alert)
  }

  async update(findings: Finding[], { webhook, mute }: AlertSettings): Promise<void> {
    const { records, events, prefix, clock } = this.#runtime
    const advance = (alerts: Tracked[]): Step => {
      const heeded = findings.filter(({ kind }) => !mute.has(kind))
      return nextStep(alerts, heeded, fleetTime(this.#runtime), webhook !== undefined)
    }
    let step!: Step
    try {
      await records.update(RECORD, KEPT_MS, (data: unknown) => {
        const stored = (data as Ledger | undefined)?.format === 1 ? (data as Ledger).alerts : undefined
        step = advance(stored === undefined ? this.#ledger.alerts : this.#withUnshared(stored))
        return JSON.stringify(step.ledger.alerts) === JSON.stringify(stored ?? []) ? undefined : step.ledger
      })
      this.#unshared.clear()
    } catch {
      const known = new Set(this.all.map(({ id }) => id))
      step = advance(this.#ledger.alerts)
      for (const { alert } of step.ledger.alerts) if (!known.has(alert.id)) this.#unshared.add(alert.id)
    }
    this.#ledger = step.ledger

    for (const alert of step.events) {
      if (alert.resolvedAt === null) events.emit('alert', { ...alert, cache: alert.cache ?? undefined })
      else events.emit('alertResolved', alert)
    }
    for (const alert of step.posts) webhook?.send(prefix, alert, clock).catch(events.report)
  }

  #withUnshared(stored: Tracked[]): Tracked[] {
    const isStored = ({ alert }: Tracked) =>
      stored.some((other) => other.alert.id === alert.id || firesFor(other, alert))
    return [...stored, ...this.#ledger.alerts.filter((own) => this.#unshared.has(own.alert.id) && !isStored(own))]
  }
}

function firesFor(tracked: Tracked, { kind, subject }: Pick<Alert, 'kind' | 'subject'>): boolean {
  return isFiring(tracked) && tracked.alert.kind === kind && tracked.alert.subject === subject
}

function nextStep(before: Tracked[], findings: Finding[], now: number, canPost: boolean): Step {
  const alerts = structuredClone(before)
  const events: Alert[] = []
  const posts: Alert[] = []

  for (const finding of findings) {
    const { kind, subject, cache, message, told } = finding
    const firing = alerts.find((tracked) => firesFor(tracked, finding))
    if (firing === undefined && alerts.filter(isFiring).length < MOST_FIRING) {
      const severity = CRITICAL.has(kind) ? 'critical' : 'warning'
      const alert: Alert = { id: randomUUID(), kind, severity, subject, cache, message, firedAt: now, resolvedAt: null }
      alerts.push({ alert, seenAt: now })
      if (!told) events.push(alert)
    } else if (firing !== undefined && now - firing.seenAt >= TOUCH_EVERY_MS) {
      firing.seenAt = now
      firing.alert.message = message
    }
  }

  for (const tracked of alerts) {
    if (isFiring(tracked) && Math.abs(now - tracked.seenAt) > RESOLVE_AFTER_MS) {
      tracked.alert.resolvedAt = now
      events.push(tracked.alert)
    }
    if (canPost && (isFiring(tracked) ? tracked.posted === undefined : tracked.posted === 'firing')) {
      tracked.posted = isFiring(tracked) ? 'firing' : 'resolved'
      posts.push(tracked.alert)
    }
  }

  const firing = alerts.filter(isFiring).sort((a, b) => b.alert.firedAt - a.alert.firedAt)
  const resolved = alerts.filter((each) => !isFiring(each)).sort((a, b) => b.alert.resolvedAt! - a.alert.resolvedAt!)
  return { ledger: { format: 1, alerts: [...firing, ...resolved.slice(0, MOST_RESOLVED)] }, events, posts }
}

import { InputError } from '../../base/errors.ts'
import { checkOptions } from '../../values/options.ts'
import { parseThresholds, type ThresholdOptions, type Thresholds } from './thresholds.ts'
import { Webhook, type WebhookOptions } from './webhook.ts'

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

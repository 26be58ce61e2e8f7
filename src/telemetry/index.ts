export type { VerifyEvent } from './events.ts'
export { instrument, type OpenTelemetryOptions } from './opentelemetry.ts'
export { prometheusRegistry } from './prometheus.ts'

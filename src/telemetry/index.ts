export { instrument, type OpenTelemetryOptions } from './opentelemetry.ts'
export { prometheusRegistry } from './prometheus.ts'

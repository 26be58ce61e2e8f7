export { VirtualClock } from '../../src/adapters/testing/virtual-clock.ts'

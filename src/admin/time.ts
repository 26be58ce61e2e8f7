import type { Runtime } from '../cache/runtime.ts'

/** Milliseconds since 1970 by Redis's clock, so that the whole fleet dates things alike. */
export function fleetTime({ view }: Runtime): number {
  return view.epoch === '' ? Date.now() : Math.round(view.storeTime())
}

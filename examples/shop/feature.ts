import type { Hono } from 'hono'

/** One part of the shop: its routes, and the requests that show it off. */
export interface Feature {
  routes: Hono
  /** What each request does, and its `curl` arguments. They are printed at start-up, in this order. */
  tour: (origin: string) => [says: string, curl: string][]
}

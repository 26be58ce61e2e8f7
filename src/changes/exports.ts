// What every source's entry point exports besides its own functions.
export type { Target } from './batch.ts'
export { FeedError, type Feed, type FeedEvent } from './feed.ts'
export type { Rule, Tables } from './mapping.ts'
export type { Row } from './row.ts'
export type { KeyTemplate } from './template.ts'

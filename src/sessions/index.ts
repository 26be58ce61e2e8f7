export { defineCodes, TooManyCodesError, type Codes, type CodesOptions } from './codes.ts'
export type { RevocationEvent, SessionsLostEvent } from './events.ts'
export { JournalError } from './journal.ts'
export { defineSessions, type Sessions } from './sessions.ts'
export type {
  IssuedSession,
  JournalOptions,
  RevokeAllOptions,
  RevokeOptions,
  Session,
  SessionsOptions,
  UserId,
} from './types.ts'

/* The rules that hold whatever the faults. */
import { type Change, EVERYTHING, keyScope, type Read, tagScope, type Violation } from './history.ts'
import { type Ledger, versionScope } from './ledger.ts'

/** P1 and P2: a read that starts after a confirmed change never gets data from before that change. */
export function checkFreshness(ledger: Ledger, read: Read): Violation | undefined {
  const { value } = read
  if (value === undefined) return undefined
  const own = keyScope(read.cache, read.key)
  // A `set` that died with its instance was never recorded, and could have taken effect at any time.
  const lateBy = value.put ? (ledger.sets.get(value.born)?.end ?? Infinity) - value.born : 0

  const judge = (scope: string, born: number): Violation | undefined => {
    const change = brokenPromise(ledger, read, own, scope, born + lateBy)
    if (change === undefined) return undefined
    const load = ledger.loadsOf(own).find(({ start }) => start === value.born)
    const slow = load !== undefined && load.end > change.cutoff
    const origin = load ?? ledger.sets.get(value.born)
    return {
      promise: slow ? 'P2' : 'P1',
      message: `${own} was read as of ${born.toFixed(3)}, after ${change.call}(${scope}) had resolved`,
      witness: origin === undefined ? [change, read] : [origin, change, read],
    }
  }
  let violation = judge(own, value.born) ?? judge(read.cache, value.born)
  // `clearAll` leaves login sessions alone.
  if (read.call !== 'checkSession') violation ??= judge(EVERYTHING, value.born)
  for (const [tag, born] of value.tags) violation ??= judge(tagScope(tag), born)
  return violation
}

function brokenPromise(ledger: Ledger, read: Read, own: string, scope: string, born: number): Change | undefined {
  const { invalidates, replaces, expires } = ledger.confirmed
  const invalidation = invalidates.get(scope)?.highestBefore(read.start)
  if (invalidation !== undefined && born < invalidation.cutoff) return invalidation

  for (const changes of read.stale === false ? [replaces, expires] : [replaces]) {
    const change = changes.get(scope)?.highestBefore(read.start)
    if (change === undefined || born >= change.cutoff) continue
    const rollbacks = [own, read.cache].flatMap((each) => ledger.rollbacks.get(each) ?? [])
    if (!rollbacks.some(({ start, end }) => start < read.end && end > change.start)) return change
  }
  return undefined
}

/** P4: no version is lower than one that this instance saw earlier, or that a change has confirmed to the fleet. */
export function checkVersion(ledger: Ledger, read: Read): Violation | undefined {
  if (read.version === undefined || read.end >= ledger.rewoundAt) return undefined
  const scope = versionScope(keyScope(read.cache, read.key), read.schema)
  for (const seenBy of [scope, `${read.by} ${scope}`]) {
    const earlier = ledger.versions.get(seenBy)?.highestBefore(read.start)
    if (earlier !== undefined && earlier.version! > read.version) {
      return { promise: 'P4', message: 'a version went backward', witness: [earlier, read] }
    }
  }
  return undefined
}

/** P6: a read gets a value of its own key and schema version. */
export function checkIdentity(read: Read): Violation | undefined {
  const { value } = read
  if (value === undefined || (value.of === keyScope(read.cache, read.key) && value.schema === read.schema)) return
  return { promise: 'P6', message: `the value is of ${value.of}, schema version ${value.schema}`, witness: [read] }
}

const ANY_CALL = ['SourceError', 'LoadTimeoutError', 'OverloadedError', 'ClosedError', 'AbortError', 'Crash']
const ALLOWED_ERRORS = {
  read: new Set(ANY_CALL),
  change: new Set([
    ...ANY_CALL,
    'StoreError',
    'NotConfirmedError',
    'WriteNotStartedError',
    'WriteNotConfirmedError',
    'NoPreviousValueError',
    'BulkRefreshError',
  ]),
}

/** P5: trouble with Redis never fails a read, and a change fails only in the documented ways. */
export function checkError(call: Read | Change): Violation | undefined {
  if (call.error === undefined || ALLOWED_ERRORS[call.type].has(call.error)) return undefined
  // A login session has no source to fall back on.
  if (call.call === 'checkSession' && call.error === 'StoreError') return undefined
  return { promise: 'P5', message: `${call.call} must not reject with ${call.error}`, witness: [call] }
}

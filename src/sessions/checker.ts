import { SESSIONS_IN_L1, type AnySession, type Keeper } from './keeper.ts'
import { copyOfText, type Credential } from './token.ts'

export type Check<Text> = (text: Text) => Promise<AnySession | undefined>

/**
 * Checks sessions by the text of their cookies. Hashing that costs more than the rest of a warm check, so a text that
 * has passed is known by sight. Whether its session still lives is asked every time.
 */
export function checker<Text>(keeper: Keeper, derive: (text: Text) => Credential | undefined): Check<Text> {
  const passed = new Map<unknown, Credential>()
  return (text) => {
    const known = passed.get(text)
    if (known !== undefined) return keeper.check(known)
    const credential = derive(text)
    if (credential === undefined) return Promise.resolve(undefined)
    return keeper.check(credential).then((session) => {
      if (session === undefined) return undefined
      if (passed.size >= SESSIONS_IN_L1) passed.clear()
      passed.set(copyOfText(text as string), credential)
      return session
    })
  }
}

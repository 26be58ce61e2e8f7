import { adminClient, ApiError, type Call } from '../shared/client.ts'
import { Shared } from './state.ts'

const BASE = new URL('.', location.href)
/** Two consoles on one origin have a token each. It is kept for this tab only. */
const STORED = `cachefence:token:${BASE.pathname}`

/** Without a token, `refusal` tells why the last one was dropped. */
export const session = new Shared<{ token: string | null; refusal?: string | undefined }>({
  token: sessionStorage.getItem(STORED),
})

export function signIn(token: string): void {
  sessionStorage.setItem(STORED, token)
  session.value = { token }
}

export function signOut(refusal?: string): void {
  sessionStorage.removeItem(STORED)
  session.value = { token: null, refusal }
}

/** Signs in with a `#token=…` link, and takes the token out of the address bar. */
export function signInFromLink(): void {
  if (!location.hash.startsWith('#token=')) return
  // A token may hold a '+', which a query would read as a space.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token')!
  history.replaceState(null, '', '#/')
  signIn(token)
}

export const call: Call = async (route, input, signal) => {
  const { token } = session.value
  try {
    return await adminClient(BASE, token ?? '')(route, input, signal)
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && token === session.value.token) {
      signOut('That token was not accepted.')
    }
    throw error
  }
}

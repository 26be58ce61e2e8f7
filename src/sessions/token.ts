import { hash, randomBytes } from 'node:crypto'

/**
 * A token is `<id>.<secret>`. The id names the session for its whole life and can only end it. The secret proves the
 * right to use it, and is what `rotate` replaces.
 */
const ID_LENGTH = 22
const TOKEN_LENGTH = ID_LENGTH + 1 + 43
const TOKEN_OR_ID = /^[\w-]{22}(?:\.[\w-]{43})?$/

export function randomWord(bytes: number): string {
  return randomBytes(bytes).toString('base64url')
}

export function newToken(id: string = randomWord(16)): string {
  return `${id}.${randomWord(32)}`
}

/** The token that stands for the session id of a middleware. */
export function tokenFor(foreignId: string): string {
  const digest = hash('sha512', foreignId, 'base64url')
  return `${digest.slice(0, ID_LENGTH)}.${digest.slice(ID_LENGTH, TOKEN_LENGTH - 1)}`
}

/** The session id in a token, or the id itself. `undefined` for anything else, such as a missing cookie. */
export function idOf(tokenOrId: unknown): string | undefined {
  return typeof tokenOrId === 'string' && TOKEN_OR_ID.test(tokenOrId) ? tokenOrId.slice(0, ID_LENGTH) : undefined
}

/** What is kept of a token. Comparing these in variable time tells nothing of the token. */
export function digestOf(token: string): string {
  return hash('sha256', token, 'base64url')
}

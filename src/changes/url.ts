import { InputError } from '../base/errors.ts'

export const POSTGRES_URL = {
  schemes: ['postgres', 'postgresql'],
  example: 'postgres://app:secret@localhost:5432/shop',
}
export const MYSQL_URL = { schemes: ['mysql', 'mariadb'], example: 'mysql://app:secret@localhost:3306/shop' }

/** Refuses a URL without showing it, since it may hold a password. A driver's own error would carry it whole. */
export function checkUrl(url: unknown, { schemes, example }: { schemes: readonly string[]; example: string }): string {
  const text = typeof url === 'string' ? url.trim() : ''
  // `pg` alone lets the host be left out, for a socket that is named in the query.
  const parsed = URL.parse(text.replace(/^(postgres[^@]*@)\//i, '$1localhost/'))
  if (parsed && schemes.includes(parsed.protocol.slice(0, -1))) return text
  throw new InputError(`url must be like '${example}', with special characters in the password percent-encoded.`)
}

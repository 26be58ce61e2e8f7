import { closest, show } from '../values/options.ts'

const MOST_NAMED = 20

/** Bounds text that is stored or sent to the fleet. */
export function clip(text: string, length = 500): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`
}

export function noSuchCache(name: string, known: string[]): string {
  const meant = closest(name, known)
  const names = known.slice(0, MOST_NAMED).join(', ') + (known.length > MOST_NAMED ? ' and more' : '')
  const hint = meant === undefined ? `The fleet has ${names || 'none'}.` : `Did you mean '${meant}'?`
  return `No cache is named ${show(name)}. ${hint}`
}

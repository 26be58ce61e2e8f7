/** Bounds text that is stored or sent to the fleet. */
export function clip(text: string, length = 500): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`
}

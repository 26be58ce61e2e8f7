/** Reads a command-line option that is a count, or ends the process with a message. */
export function wholeNumber(values: Record<string, unknown>, name: string): number {
  const text = String(values[name])
  if (/^\d+$/.test(text)) return Number(text)
  console.error(`--${name} takes a whole number, such as --${name} 100, not "${text}".`)
  process.exit(2)
}

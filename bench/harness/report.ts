/** Stands for a figure that does not apply. */
const NONE = '–'

/** Three significant digits, in the largest unit that keeps the figure at 1 or more. */
function formatter(units: Record<string, number>): (value: number | undefined) => string {
  const ladder = Object.entries(units)
  return (value) => {
    if (value === undefined || !Number.isFinite(value)) return NONE
    if (value === 0) return '0'
    const [unit, size] = ladder.findLast(([, size]) => Math.abs(value) >= size * 0.9995) ?? ladder[0]!
    return `${Number((value / size).toPrecision(3))}${unit}`
  }
}

/** `5.8M`, `144k`, `12`. */
export const count = formatter({ '': 1, k: 1e3, M: 1e6 })

/** Takes milliseconds: `120 ns`, `35 µs`, `1.2 ms`, `3 s`. */
export const millis = formatter({ ' ns': 1e-6, ' µs': 1e-3, ' ms': 1, ' s': 1e3 })

export const bytes = formatter({ ' B': 1, ' KB': 1e3, ' MB': 1e6, ' GB': 1e9 })

export function ratio(value: number | undefined): string {
  return value !== undefined && Number.isFinite(value) ? `${value.toFixed(2)}x` : NONE
}

/** Prints a Markdown table whose columns line up. Prints nothing if there are no rows. */
export function printTable(title: string, header: string[], rows: (string | number)[][]): void {
  if (rows.length === 0) return
  const cells = [header, ...rows].map((row) => row.map((cell) => cell.toLocaleString('en')))
  const widths = header.map((_, column) => Math.max(3, ...cells.map((row) => row[column]!.length)))
  const lines = cells.map((row) => row.map((cell, at) => (at ? cell.padStart(widths[at]!) : cell.padEnd(widths[at]!))))
  const rule = widths.map((width, column) => (column ? `${'-'.repeat(width - 1)}:` : '-'.repeat(width)))
  const table = lines.toSpliced(1, 0, rule).map((line) => `| ${line.join(' | ')} |`)
  console.log(`\n### ${title}\n\n${table.join('\n')}`)
}

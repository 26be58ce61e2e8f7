export interface Panel {
  title: string
  /** Writes a lane's figure, such as its peak. */
  caption: (figure: number) => string
}

export interface Lane {
  group: string
  label: string
  highlighted: boolean
  /** For each panel: one value for each step of time, and the figure that sums them up. */
  series: { values: number[]; figure: number }[]
}

export interface Timeline {
  title: string
  subtitle: string
  panels: Panel[]
  lanes: Lane[]
  /** Milliseconds, counted from the event that the chart is about. */
  from: number
  to: number
}

const LABEL_WIDTH = 130
const PLOT_WIDTH = 170
const PANEL_WIDTH = 250
const LANE_HEIGHT = 32
const PLOT_HEIGHT = 26
const MARGIN = 16
const COLOR = { ink: '#1f2328', faint: '#59636e', rule: '#d1d9e0', bar: '#c2410c', band: '#ddf4ff' }

const round = (value: number): number => Math.round(value * 10) / 10

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`
}

/** Any value over zero is drawn high enough to be seen. */
function area(x: number, base: number, values: number[], scale: number): string {
  const step = PLOT_WIDTH / values.length
  const heights = values.map((value) => (value > 0 ? Math.max(1, round((value / scale) * PLOT_HEIGHT)) : 0))
  const steps = heights.map((height, at) => `V${round(base - height)}H${round(x + (at + 1) * step)}`)
  return `<path d="M${x} ${base}${steps.join('')}V${base}Z" fill="${COLOR.bar}"/>`
}

/** Draws one small chart over time for each lane and panel, as SVG. The lanes of a panel share their scale. */
export function drawTimeline({ title, subtitle, panels, lanes, from, to }: Timeline): string {
  const width = MARGIN + LABEL_WIDTH + PANEL_WIDTH * panels.length
  const left = (panel: number): number => MARGIN + LABEL_WIDTH + panel * PANEL_WIDTH
  const xOf = (panel: number, ms: number): number => round(left(panel) + ((ms - from) / (to - from)) * PLOT_WIDTH)
  const scales = panels.map((_, panel) => Math.max(1, ...lanes.flatMap(({ series }) => series[panel]!.values)))
  const [bold, faint] = ['font-weight="600"', `fill="${COLOR.faint}"`]
  const parts = [text(MARGIN, 28, title, `${bold} font-size="16"`), text(MARGIN, 48, subtitle, faint)]
  parts.push(...panels.map((panel, at) => text(left(at), 80, panel.title, bold)))

  let y = 80
  for (const [group, members] of Map.groupBy(lanes, (lane) => lane.group)) {
    parts.push(text(MARGIN, (y += 26), group, `${faint} font-style="italic"`))
    for (const { label, highlighted, series } of members) {
      y += LANE_HEIGHT
      const band = `x="${MARGIN / 2}" y="${y - PLOT_HEIGHT - 2}" width="${width - MARGIN}" height="${LANE_HEIGHT}"`
      if (highlighted) parts.push(`<rect ${band} rx="4" fill="${COLOR.band}"/>`)
      parts.push(text(MARGIN, y - 7, label, highlighted ? bold : ''))
      for (const [at, { values, figure }] of series.entries()) {
        const axes = `M${left(at)} ${y + 0.5}h${PLOT_WIDTH}M${xOf(at, 0)} ${y}v-${PLOT_HEIGHT}`
        parts.push(`<path d="${axes}" stroke="${COLOR.rule}"/>`, area(left(at), y, values, scales[at]!))
        parts.push(text(left(at) + PLOT_WIDTH + 6, y - 7, panels[at]!.caption(figure), highlighted ? bold : faint))
      }
    }
  }
  for (const at of panels.keys()) {
    for (const ms of [0, to / 2, to]) {
      parts.push(text(xOf(at, ms), y + 20, ms ? `${ms} ms` : 'call', `${faint} font-size="11" text-anchor="middle"`))
    }
  }

  const size = `viewBox="0 0 ${width} ${y + 34}" width="${width}" height="${y + 34}"`
  const font = `font-family="system-ui, sans-serif" font-size="13" fill="${COLOR.ink}"`
  const head = `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${font} role="img">`
  return [head, '<rect width="100%" height="100%" rx="6" fill="#fff"/>', ...parts, '</svg>\n'].join('\n')
}

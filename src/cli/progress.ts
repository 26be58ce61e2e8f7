const WIDTH = 24

/** One line on standard error that is drawn again and again, and wiped at the end. It shows only on a terminal. */
export class ProgressBar implements Disposable {
  /** `share` is from 0 to 1, if it is known. */
  show(share: number | undefined, text: string): void {
    const filled = Math.round((share ?? 0) * WIDTH)
    const bar = `${'█'.repeat(filled)}${'░'.repeat(WIDTH - filled)} ${Math.floor((share ?? 0) * 100)}% `
    this.#draw(share === undefined ? text : bar + text)
  }

  #draw(text: string): void {
    const { stderr } = process
    if (stderr.isTTY) stderr.write(`\r\x1B[K${text.slice(0, (stderr.columns || 80) - 1)}`)
  }

  [Symbol.dispose](): void {
    this.#draw('')
  }
}

/** So much leaves at once, and Redis can begin on it. */
const FLUSH_AT = 2 ** 16

/** Joins the writes of one tick into one string, which costs less than a corked socket's list of them. */
export class Gatherer {
  readonly #send: (text: string) => unknown
  #text = ''

  constructor(send: (text: string) => unknown) {
    this.#send = send
  }

  write(text: string): void {
    if (this.#text === '') process.nextTick(this.#flush)
    this.#text += text
    if (this.#text.length >= FLUSH_AT) this.#flush()
  }

  readonly #flush = (): void => {
    const text = this.#text
    this.#text = ''
    if (text !== '') this.#send(text)
  }
}

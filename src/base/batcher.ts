import type { Clock } from './clock.ts'

/**
 * Gathers items and runs them together. When idle it waits only for the end of the tick, so that a lone caller loses
 * nothing. While a batch is out it waits for the end of the turn, so that busy callers share more.
 */
export class Batcher<Item> {
  readonly #clock: Clock
  readonly #limit: number
  readonly #run: (items: Item[]) => Promise<void>
  #items: Item[] = []
  #weight = 0
  #scheduled = false
  #running = 0

  /** A batch leaves early once its weight reaches `limit`. `run` must not reject. */
  constructor(clock: Clock, limit: number, run: (items: Item[]) => Promise<void>) {
    this.#clock = clock
    this.#limit = limit
    this.#run = run
  }

  add(item: Item, weight = 1): void {
    this.#items.push(item)
    this.#weight += weight
    if (this.#weight >= this.#limit) this.#flush()
    else if (!this.#scheduled) {
      this.#scheduled = true
      this.#clock.endOfTick(this.#ticked)
    }
  }

  #flush(): void {
    const items = this.#items
    this.#items = []
    this.#weight = 0
    this.#running++
    void this.#run(items).then(this.#finished)
  }

  /** Decided only now: a lone caller asks again before the batch that answered it has finished. */
  readonly #ticked = (): void => {
    if (this.#running === 0) this.#due()
    else this.#clock.endOfTurn(this.#due)
  }

  readonly #due = (): void => {
    this.#scheduled = false
    if (this.#items.length > 0) this.#flush()
  }

  readonly #finished = (): void => {
    this.#running--
  }
}

interface Question<Request, Answer> {
  request: Request
  resolve: (answer: Answer) => void
  reject: (error: unknown) => void
}

/** Turns a function of many requests, which answers them in order, into a function of one. */
export function batched<Request, Answer>(
  clock: Clock,
  limit: number,
  run: (requests: Request[]) => Promise<readonly Answer[]>,
): (request: Request, weight?: number) => Promise<Answer> {
  const batcher = new Batcher<Question<Request, Answer>>(clock, limit, async (questions) => {
    try {
      const answers = await run(questions.map((question) => question.request))
      for (let i = 0; i < questions.length; i++) questions[i]!.resolve(answers[i]!)
    } catch (error) {
      for (const question of questions) question.reject(error)
    }
  })
  return (request, weight) => new Promise((resolve, reject) => batcher.add({ request, resolve, reject }, weight))
}

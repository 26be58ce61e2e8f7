import type { Change, Read } from '../checker/history.ts'
import type { Recorder } from './recorder.ts'

export type Answer = Pick<Read, 'value' | 'source' | 'version' | 'stale'>

/** Makes the calls of one instance into events. Neither method rejects: whatever happens is recorded. */
export class Calls {
  readonly schema: number
  readonly #by: string
  readonly #recorder: Recorder

  constructor(by: string, schema: number, recorder: Recorder) {
    this.#by = by
    this.schema = schema
    this.#recorder = recorder
  }

  /** Records a read of each key, and returns the first. */
  async read(call: string, cache: string, keys: number[], run: () => Promise<Answer[]>): Promise<Read> {
    const [by, schema] = [this.#by, this.schema]
    const reads = keys.map((key) =>
      this.#recorder.begin<Read>({ type: 'read', by, call, schema, cache, key, start: 0, end: 0 }),
    )
    try {
      for (const [index, answer] of (await run()).entries()) Object.assign(reads[index]!, answer)
    } catch (error) {
      for (const read of reads) read.error = nameOfError(error)
    }
    for (const read of reads) this.#recorder.end(read)
    return reads[0]!
  }

  /** `run` may add to the event. It resolves to `false` if the call promised nothing. */
  async change(
    call: string,
    effect: Change['effect'],
    scopes: string[],
    run: (change: Change) => Promise<unknown>,
  ): Promise<Change> {
    const [by, schema] = [this.#by, this.schema]
    const change: Change = {
      type: 'change',
      by,
      call,
      schema,
      scopes,
      effect,
      start: 0,
      end: 0,
      cutoff: 0,
      confirmed: false,
    }
    change.cutoff = this.#recorder.begin(change).start
    try {
      change.confirmed = (await run(change)) !== false
    } catch (error) {
      change.error = nameOfError(error)
    }
    this.#recorder.end(change)
    return change
  }
}

/** An error of no known class comes with its stack, since it shows a bug. */
function nameOfError(error: any): string {
  return /^(Type|Range|Syntax|Reference|Input)?Error$/.test(error.name) ? error.stack : error.name
}

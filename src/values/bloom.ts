import { InputError } from '../base/errors.ts'
import { checkInteger, checkShare } from './options.ts'

/** The first layer's part of the error rate. Each later layer gets half of what is left, so the sum stays below it. */
const FIRST_LAYER_SHARE = 0.85
/** A smaller layer's error rate would depend on luck. */
const SMALLEST_LAYER = 1024
const MOST_BITS = 2 ** 32

/** Makes every bit of the result depend on every bit of `word`. */
function mix(word: number): number {
  word = Math.imul(word ^ (word >>> 16), 0x85ebca6b)
  word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35)
  return word ^ (word >>> 16)
}

/** 32 bits of hash. The mixing is not linear, so unlike two CRCs, two seeds give unrelated hashes. */
function hashOf(id: string, seed: number): number {
  let state = seed
  for (let index = 0; index < id.length; index += 2) {
    state = mix(state ^ id.charCodeAt(index) ^ (index + 1 < id.length ? id.charCodeAt(index + 1) << 16 : 0)) + seed
  }
  return mix(state ^ id.length)
}

const START_SEED = 0x243f6a88
const STEP_SEED = 0x13198a2e

function bitsPerId(errorRate: number): number {
  return -Math.log(errorRate) / Math.LN2 ** 2
}

/** A plain Bloom filter. An id's bits are the mixed terms of the series `start`, `start + step`, and so on. */
class Layer {
  readonly capacity: number
  count = 0
  readonly #words: Int32Array
  readonly #probes: number
  readonly #bitsPerHash: number

  constructor(capacity: number, errorRate: number) {
    this.capacity = Math.min(capacity, Math.floor(MOST_BITS / bitsPerId(errorRate)))
    this.#words = new Int32Array(Math.ceil((this.capacity * bitsPerId(errorRate)) / 32))
    this.#probes = Math.max(1, Math.round(-Math.log2(errorRate)))
    this.#bitsPerHash = (this.#words.length * 32) / 2 ** 32
  }

  #bit(start: number, step: number, probe: number): number {
    return ((mix(start + Math.imul(probe, step)) >>> 0) * this.#bitsPerHash) >>> 0
  }

  add(start: number, step: number): void {
    this.count++
    for (let probe = 0; probe < this.#probes; probe++) {
      const bit = this.#bit(start, step, probe)
      this.#words[bit >>> 5]! |= 1 << bit
    }
  }

  has(start: number, step: number): boolean {
    for (let probe = 0; probe < this.#probes; probe++) {
      const bit = this.#bit(start, step, probe)
      if ((this.#words[bit >>> 5]! & (1 << bit)) === 0) return false
    }
    return true
  }
}

/** A set of ids that may say yes wrongly, at about `errorRate`, but never no. Past its capacity it adds layers. */
export class Bloom {
  readonly #layers: Layer[]
  #errorRateLeft: number

  constructor(capacity: number, errorRate: number) {
    checkInteger(capacity, 'filter.capacity', 1)
    if (checkShare(errorRate, 'filter.errorRate') === 0) {
      throw new InputError('filter.errorRate must be above zero, such as 0.01 for 1%.')
    }
    this.#layers = [new Layer(Math.max(capacity, SMALLEST_LAYER), errorRate * FIRST_LAYER_SHARE)]
    this.#errorRateLeft = errorRate * (1 - FIRST_LAYER_SHARE)
  }

  /** How many ids it holds. One that it already answered yes for is not counted, so repeats do not make it grow. */
  get size(): number {
    return this.#layers.reduce((sum, layer) => sum + layer.count, 0)
  }

  add(id: string): void {
    const start = hashOf(id, START_SEED)
    const step = hashOf(id, STEP_SEED) | 1
    if (this.#has(start, step)) return
    let layer = this.#layers.at(-1)!
    if (layer.count >= layer.capacity) {
      this.#errorRateLeft /= 2
      layer = new Layer(layer.capacity * 2, this.#errorRateLeft)
      this.#layers.push(layer)
    }
    layer.add(start, step)
  }

  has(id: string): boolean {
    return this.#has(hashOf(id, START_SEED), hashOf(id, STEP_SEED) | 1)
  }

  #has(start: number, step: number): boolean {
    for (const layer of this.#layers) if (layer.has(start, step)) return true
    return false
  }
}

import { CorruptEntryError } from '../base/errors.ts'
import { ANY_TAG } from '../coherence/marks.ts'
import type { Slot } from './entries.ts'
import type { Flight } from './flight.ts'
import { Loading } from './loading.ts'
import type { Settings } from './settings.ts'
import type { Loaded } from './source.ts'
import type { Space } from './space.ts'

/** The window is remembered long after it ends, so that a new process does not open it again. */
const REMEMBERED_MS = 365 * 86_400_000

interface Window {
  /** In any other epoch, the marks that tell which old values were invalidated are lost. */
  epoch: string
  until: number
}

/** Takes a first miss from the keys of the cache that the service used before. */
export class Adoption {
  readonly #space: Space
  readonly #settings: NonNullable<Settings['adopt']>
  #window: Promise<Window | undefined> | undefined

  constructor(space: Space, settings: NonNullable<Settings['adopt']>) {
    this.#space = space
    this.#settings = settings
  }

  /** Opens the window, unless the fleet has. It comes before this instance's first change or fill. */
  open(): Promise<Window | undefined> {
    const { runtime, name } = this.#space
    const { view } = runtime
    const opened = (): Window => ({ epoch: view.epoch, until: view.storeTime() + this.#settings.window })
    this.#window ??= runtime.records.update<Window>(`adopt:${name}`, REMEMBERED_MS, (now) =>
      now ? undefined : opened(),
    )
    this.#window.catch(() => (this.#window = undefined))
    return this.#window
  }

  /** The old value, as if it had been loaded before every mark. `claim` has made all confirmed marks known. */
  async take({ key, id, redisKey }: Flight, claim: Slot): Promise<Loaded | undefined> {
    const space = this.#space
    const { runtime, contents, source, settings } = space
    const { view } = runtime
    const window = await this.open()
    const allowed = (): boolean =>
      space.fleetAdopts &&
      window?.epoch === view.epoch &&
      view.storeTime() < window.until &&
      !view.marks.touched(redisKey)
    if (!allowed()) return undefined
    const oldKey = space.oldKeyOf(key)!
    const { text } = await runtime.entries.cells.read(oldKey)
    if (text === null || !allowed()) return undefined

    const { sequence, continuity } = claim.cell.step
    const loading = Object.assign(new Loading(space), { epoch: view.epoch, sequence, continuity })
    try {
      const value = this.#settings.decode(text, key)
      // Only the loader knows which tags it would add.
      const draft = { value, asOf: 0, tags: loading.tagsWith([...source.tagsOf(key, value), ANY_TAG]), ttl: undefined }
      const packed = contents.pack(key, id, draft, settings.jitter)
      const usable = value !== undefined && packed.oversize === undefined && space.admits(redisKey, packed)
      return usable ? { packed, loading, storable: true } : undefined
    } catch (cause) {
      const options = space.keyring === undefined ? { cause } : {}
      runtime.events.report(new CorruptEntryError(`The old value for ${redisKey} does not decode.`, options))
      return undefined
    }
  }
}

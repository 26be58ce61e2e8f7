import { ignore } from '../base/async.ts'
import type { Clock } from '../base/clock.ts'
import { Timeouts } from '../base/timeouts.ts'
import { LEASE_MS, type Member, type Store } from '../store/port.ts'

/** For acknowledgements that every writer should hear. A single writer listens on `ack:<instance>`. */
const EVERY_WRITER = 'ack'
const REMEMBERED_MEMBERS = 10_000

interface Reached {
  epoch: string
  position: number
}

interface Wait extends Reached {
  /** Each member still awaited, with its renewal at the time of the append. */
  members: Map<string, number>
  finish: () => void
}

const covers = (reached: Reached | undefined, wanted: Reached): boolean =>
  reached !== undefined &&
  (reached.position === Infinity || (reached.epoch === wanted.epoch && reached.position >= wanted.position))

/** Both ends of an acknowledgement, `<member> <epoch> <position>`, which covers every record up to that position. */
export class Acknowledgements {
  readonly #id: string
  readonly #store: Store
  readonly #clock: Clock
  readonly #onSlow: (member: string) => void
  readonly #leases: Timeouts
  /** An acknowledgement can overtake the reply to the append, so the latest of each member is kept. */
  readonly #reached = new Map<string, Reached>()
  readonly #waits = new Set<Wait>()
  readonly #outbox = new Map<string, string>()
  #roll = new Map<string, number>()
  #rollAt = -Infinity

  constructor(id: string, store: Store, clock: Clock, onSlow: (member: string) => void) {
    this.#id = id
    this.#store = store
    this.#clock = clock
    this.#onSlow = onSlow
    this.#leases = new Timeouts(clock, LEASE_MS, true)
    store.subscribe(EVERY_WRITER, this.#hear)
    store.subscribe(`ack:${id}`, this.#hear)
  }

  /** Tells one writer, once per tick. */
  send(writer: string, member: string, epoch: string, position: number): void {
    if (writer === this.#id) return this.#note(member, { epoch, position })
    if (this.#outbox.size === 0) this.#clock.endOfTick(this.#flush)
    this.#outbox.set(writer, `${member} ${epoch} ${position}`)
  }

  /** For a member that skipped records, and so does not know their writers, or (at `Infinity`) has left. */
  broadcast(member: string, epoch: string, position: number): void {
    this.#note(member, { epoch, position })
    this.#store.publish(EVERY_WRITER, `${member} ${epoch} ${position}`)
  }

  /** Resolves once each member has applied the record or, a whole lease later, can no longer trust what it had. */
  wait(record: Reached, members: readonly Member[]): Promise<void> | undefined {
    const awaited = members.filter(([member]) => !covers(this.#reached.get(member), record))
    if (awaited.length === 0) return undefined
    return new Promise((resolve) => {
      const finish = (): void => {
        this.#waits.delete(wait)
        this.#leases.stop(lease)
        if (wait.members.size > 0) this.#giveUp([...wait.members])
        resolve()
      }
      const wait: Wait = { epoch: record.epoch, position: record.position, members: new Map(awaited), finish }
      this.#waits.add(wait)
      const lease = this.#leases.start(finish)
    })
  }

  /** A member that did not renew between two rolls, a lease apart, holds no lease. It would only delay a writer. */
  callRoll(members: readonly Member[], askedAt: number): void {
    if (askedAt - this.#rollAt < LEASE_MS) return
    const dead = members.filter(([id, renewal]) => this.#roll.get(id) === renewal)
    this.#roll = new Map(members)
    this.#rollAt = this.#clock.now()
    if (dead.length > 0) this.#store.dismiss(dead).catch(ignore)
  }

  #giveUp(members: Member[]): void {
    this.#store.dismiss(members).catch(ignore)
    for (const [member] of members) this.#onSlow(member)
  }

  #note(member: string, reached: Reached): void {
    if (!covers(this.#reached.get(member), reached)) this.#reached.set(member, reached)
    for (const wait of this.#waits) {
      if (covers(reached, wait) && wait.members.delete(member) && wait.members.size === 0) wait.finish()
    }
  }

  readonly #hear = (message: string): void => {
    const [member = '', epoch = '', position] = message.split(' ')
    if (this.#reached.size > REMEMBERED_MEMBERS) this.#reached.clear()
    this.#note(member, { epoch, position: Number(position) })
  }

  readonly #flush = (): void => {
    for (const [writer, message] of this.#outbox) this.#store.publish(`ack:${writer}`, message)
    this.#outbox.clear()
  }
}

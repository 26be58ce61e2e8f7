import { sleep, systemClock } from '../../base/clock.ts'
import { StoreError } from '../../base/errors.ts'
import { ClusterNodes } from './cluster-nodes.ts'
import { Line } from './line.ts'
import { Refusal } from './link.ts'
import { Shard } from './shard.ts'
import { slotOf } from './slot.ts'
import { addressOf, announced } from './slot-map.ts'
import type { Context, Task, Topology } from './topology.ts'

/** The oldest that the slot map gets while it is in use, and while some node fails or redirects. */
const MAP_AGE_MS = 1000
const TROUBLED_MAP_AGE_MS = 100
/** Redirections followed without a pause. More mean that the nodes do not agree yet. */
const PROMPT_REDIRECTIONS = 3
const RETRY_MS = 10

/** Sends each task to its slot's primary, and follows the slot when it moves. A shard that is down fails alone. */
export class ClusterTopology implements Topology {
  readonly sharded = true
  readonly lines: readonly Line<Shard>[]

  readonly #context: Context
  readonly #nodes: ClusterNodes
  readonly #home: Line<Shard>
  readonly #homeSlot: number

  constructor(context: Context) {
    const { plan, names, timeout } = context
    this.#context = context
    this.#nodes = new ClusterNodes(plan, timeout)
    this.#homeSlot = slotOf(names.head)
    this.#home = new Line({
      timeout,
      create: () => new Shard(timeout),
      dial: (shard) => this.#dialHome(shard),
      changed: () => context.changed(),
    })
    this.lines = [this.#home]
  }

  atHome<Result>(task: Task<Result>): Promise<Result> {
    return this.#follow(this.#homeSlot, true, task)
  }

  at<Result>(key: string, task: Task<Result>): Promise<Result> {
    if (!this.#nodes.map) return this.#home.use(() => this.at(key, task))
    return this.#follow(slotOf(key), false, task)
  }

  shards(): Promise<{ names: string[]; layout: string }> {
    return this.#home.use(async () => {
      await this.#nodes.refresh()
      return { names: this.#nodes.map!.primaries, layout: this.#nodes.map!.layout }
    })
  }

  atShard<Result>(name: string, task: Task<Result>): Promise<Result> {
    return this.#nodes.line(name).use(task)
  }

  close(): void {
    this.#home.close()
    this.#nodes.close()
  }

  /** The nodes learn of a move one after another, so the map may be behind. The owner's redirection is not. */
  async #dialHome(shard: Shard): Promise<void> {
    await this.#nodes.refresh()
    const deadline = systemClock.now() + this.#context.timeout
    for (;;) {
      const owner = this.#ownerOf(this.#homeSlot)
      const keys = [this.#context.names.head]
      const refusal = await this.#nodes
        .line(owner)
        .use((node) => node.send('mget', keys))
        .catch((error: unknown) => error)
      if (!(refusal instanceof Refusal) || !refusal.reply.startsWith('MOVED') || systemClock.now() > deadline) {
        await this.#nodes.connect(shard, owner)
        break
      }
      this.#nodes.map!.owners[this.#homeSlot] = this.#destinationOf(refusal)
    }
    await this.#context.subscribe(shard)
    shard.onMoved = () => this.#home.replace(shard)
  }

  #ownerOf(slot: number): string {
    const owner = this.#nodes.map!.owners[slot]
    if (owner === undefined) throw new StoreError(`No node of the Cluster serves slot ${slot}.`)
    return owner
  }

  #destinationOf({ reply, label }: Refusal): string {
    const { host, port } = addressOf(reply.split(' ')[2]!)
    return announced(this.#context.plan.options, label, host, port)
  }

  async #follow<Result>(slot: number, home: boolean, task: Task<Result>): Promise<Result> {
    const nodes = this.#nodes
    const startedAt = systemClock.now()
    let importer: string | undefined
    for (let redirections = 0; ; redirections++) {
      nodes.refreshAfter(MAP_AGE_MS)
      try {
        if (importer) return await nodes.line(importer).use((shard) => task(shard.importing()))
        return await (home ? this.#home : nodes.line(this.#ownerOf(slot))).use(task)
      } catch (error) {
        nodes.refreshAfter(TROUBLED_MAP_AGE_MS)
        const code = error instanceof Refusal ? /^(MOVED|ASK|TRYAGAIN)\b/.exec(error.reply)?.[0] : undefined
        const patient = redirections < PROMPT_REDIRECTIONS || systemClock.now() - startedAt < this.#context.timeout
        if (code === undefined || !patient) throw error
        importer = code === 'ASK' ? this.#destinationOf(error as Refusal) : undefined
        if (code === 'MOVED') this.#moved(slot, error as Refusal)
        if (code === 'TRYAGAIN' || redirections >= PROMPT_REDIRECTIONS) await sleep(systemClock, RETRY_MS)
      }
    }
  }

  #moved(slot: number, refusal: Refusal): void {
    const owner = this.#destinationOf(refusal)
    this.#nodes.map!.owners[slot] = owner
    // Taking in the slot, or being promoted, has changed its lineage.
    this.#nodes.line(owner).link?.doubt()
    const home = this.#home.link
    if (slot === this.#homeSlot && home?.label === refusal.label) this.#home.replace(home)
  }
}

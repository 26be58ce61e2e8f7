import { once } from 'node:events'
import { connect, createServer, type Socket } from 'node:net'
import { freePort, LOOPBACK } from './process.ts'

/** `'requests'` flow to the server; `'replies'`, pushes included, flow to the client. */
export type Direction = 'requests' | 'replies'

/** One connection through the proxy. */
export interface Link {
  /** The first kilobytes that the client sent, by which a test can tell connections apart. */
  readonly opening: string
  /** Holds this connection's data for good, as a NAT that forgot it would. New connections are not affected. */
  silence(direction?: Direction): void
  cut(): void
}

export interface Proxy extends AsyncDisposable {
  port: number
  /** The proxy's address as a Redis URL. */
  url: string
  /** The open connections, oldest first. */
  links(): Link[]
  /** Delivers data `ms` late and in order. Without a direction, each way. */
  delay(ms: number, direction?: Direction): void
  /** Holds all data, of new connections too, and closes nothing. As with TCP, `heal` delivers it late. */
  silence(direction?: Direction): void
  /** Resets every connection, losing what is held, and every new one until `heal`. */
  cut(): void
  heal(): void
  stop(): Promise<void>
}

const DIRECTIONS = ['requests', 'replies'] as const
const OPENING_KEPT = 16_000

const chosen = (direction?: Direction) => (direction ? [direction] : DIRECTIONS)

interface Conditions {
  delay: number
  silent: boolean
}

/** One direction of one connection. The end of the stream queues behind the data, as `null`. */
class Lane {
  dead = false
  readonly #queue: { due: number; chunk: Buffer | null }[] = []
  readonly #to: Socket
  readonly #conditions: Conditions
  #timer: NodeJS.Timeout | undefined

  constructor(from: Socket, to: Socket, conditions: Conditions) {
    this.#to = to
    this.#conditions = conditions
    const enqueue = (chunk: Buffer | null) => {
      this.#queue.push({ due: performance.now() + conditions.delay, chunk })
      this.flush()
    }
    from.on('data', enqueue).on('close', () => enqueue(null))
    // A reset is part of the game, and `close` follows it.
    from.on('error', () => {})
  }

  flush(): void {
    clearTimeout(this.#timer)
    if (this.dead || this.#conditions.silent) return
    for (let next = this.#queue[0]; next; next = this.#queue[0]) {
      const wait = next.due - performance.now()
      if (wait > 0) {
        this.#timer = setTimeout(() => this.flush(), wait).unref()
        return
      }
      this.#queue.shift()
      if (next.chunk === null) this.#to.end()
      else if (this.#to.writable) this.#to.write(next.chunk)
    }
  }
}

/** Starts a TCP proxy in this process, in front of a server on loopback. */
export async function startProxy(server: { port: number }): Promise<Proxy> {
  const conditions = { requests: { delay: 0, silent: false }, replies: { delay: 0, silent: false } }
  const links = new Map<Link, Record<Direction, Lane>>()
  let refusing = false

  const listener = createServer({ noDelay: true }, (client) => {
    if (refusing) return void client.on('error', () => {}).resetAndDestroy()
    const upstream = connect({ host: LOOPBACK, port: server.port, noDelay: true })
    const lanes = {
      requests: new Lane(client, upstream, conditions.requests),
      replies: new Lane(upstream, client, conditions.replies),
    }
    const link = {
      opening: '',
      silence(direction?: Direction) {
        for (const each of chosen(direction)) lanes[each].dead = true
      },
      cut() {
        client.destroy()
        upstream.destroy()
        links.delete(link)
      },
    }
    client.on('data', (chunk) => {
      if (link.opening.length < OPENING_KEPT) link.opening += chunk.toString()
    })
    for (const socket of [client, upstream]) {
      socket.on('close', () => client.destroyed && upstream.destroyed && links.delete(link))
    }
    links.set(link, lanes)
  })
  const port = await freePort()
  await once(listener.listen(port, LOOPBACK), 'listening')

  const cut = () => {
    refusing = true
    for (const link of links.keys()) link.cut()
  }
  const stop = async () => {
    cut()
    if (listener.listening) await listener[Symbol.asyncDispose]()
  }
  return {
    port,
    url: `redis://${LOOPBACK}:${port}`,
    links: () => [...links.keys()],
    delay(ms, direction) {
      for (const each of chosen(direction)) conditions[each].delay = ms
    },
    silence(direction) {
      for (const each of chosen(direction)) conditions[each].silent = true
    },
    cut,
    heal() {
      refusing = false
      for (const each of DIRECTIONS) Object.assign(conditions[each], { delay: 0, silent: false })
      for (const lanes of links.values()) for (const each of DIRECTIONS) lanes[each].flush()
    },
    stop,
    [Symbol.asyncDispose]: stop,
  }
}

import type { Socket } from 'node:net'
import type { Command, Redis, RedisOptions } from 'ioredis'
import { messageOf, StoreError } from '../../base/errors.ts'
import { Gatherer } from './gatherer.ts'
import { clientOptions, labelOf } from './target.ts'
import { Watchdog } from './watchdog.ts'

/** Redis answered with an error. */
export class Refusal extends StoreError {
  /** Its own words, which begin with a code such as `MOVED` or `OOM`. */
  readonly reply: string
  readonly label: string

  constructor(label: string, reply: string) {
    super(`Redis at ${label} refused a command: ${reply}`)
    this.reply = reply
    this.label = label
  }
}

export function isRefusal(error: unknown, code: string): error is Refusal {
  return error instanceof Refusal && error.reply.startsWith(code)
}

/** Replies of a server that is not, or no longer, fit to be the primary. */
const UNFIT = /^(READONLY|LOADING|MASTERDOWN|NOAUTH)\b/
const AS_TEXT = { replyEncoding: 'utf8' } as const

/** Node.js gives an error without a message when every address of a host refuses. */
const causeOf = (error: unknown): string => messageOf(error instanceof AggregateError ? error.errors[0] : error)

/** Rises when the socket connects, and with each byte that it reads. */
const progressOf = (socket: Socket | undefined): number => (!socket || socket.connecting ? 0 : socket.bytesRead + 1)

/** V8 frees a `Command` only in a full collection. Left in it, every value sent or read would be kept that long too. */
function takeReply(command: Command, reply: unknown): unknown {
  command.args = []
  return Array.isArray(reply) ? reply.splice(0) : reply
}

/** One connection, for one lifetime: once it has failed it stays so, and nothing sent on it is ever sent again. */
export class Link {
  label = 'an unknown address'
  failure: StoreError | undefined
  readonly watchdog: Watchdog
  /** Called once. `idle` says that no command was affected. */
  onLost: (error: StoreError, idle: boolean) => void = () => {}
  onMessage: (channel: string, message: string) => void = () => {}
  /** A Cluster ended the subscriptions, since their slot moved. */
  onMoved: () => void = () => {}

  #client: Redis | undefined
  #Command!: typeof Command
  #outlet: Gatherer | undefined
  #retired = false

  constructor(timeout: number) {
    this.watchdog = new Watchdog(
      timeout,
      () => progressOf(this.#client?.stream),
      (waited) => this.fail(`did not answer within ${waited} ms`),
    )
  }

  async connect(options: RedisOptions): Promise<void> {
    this.label = labelOf(options)
    // Loaded here, so that users of the embedded store never pay for it.
    const { default: ioredis } = await import('ioredis')
    if (this.failure) throw this.failure
    this.#Command = ioredis.Command
    const client = (this.#client = new ioredis.Redis({ ...clientOptions(options), connectTimeout: 0 }))
    client.on('error', (error) => this.fail(`cannot be used: ${causeOf(error)}`))
    client.on('end', () => this.fail('closed the connection'))
    client.on('smessage', (channel, message) => this.onMessage(channel, message))
    client.on('moved', () => this.onMoved())

    this.watchdog.start()
    const connected = client.connect().then(this.#answered, this.#failed)
    // The socket exists from the end of this tick.
    setImmediate(() => client.stream?.unref())
    await connected
  }

  /** Rejects with a `StoreError`. */
  send<Reply>(name: string, args: readonly (string | number)[]): Promise<Reply> {
    if (this.failure) return Promise.reject(this.failure)
    // Arguments given to the constructor go through `flat`, which takes longer than all the rest of a command.
    const command = new this.#Command(name, [], AS_TEXT)
    command.args = args.map(String)
    this.watchdog.start()
    this.#client!.sendCommand(command, this.#outlet as Socket | undefined)
    return command.promise.then((reply) => this.#answered(takeReply(command, reply)), this.#failed) as Promise<Reply>
  }

  /** From now on, the commands of one tick leave in one write. */
  gather(): void {
    this.#outlet ??= new Gatherer((text) => !this.failure && this.#client!.stream.write(text))
  }

  /** Ends the connection because of what the server did, which `fault` words. */
  fail(fault: string): StoreError {
    return this.close(new StoreError(`Redis at ${this.label} ${fault.replace(/\.$/, '')}.`))
  }

  /** Rejects what is in flight with `error`. Returns the first reason for which the link ended. */
  close(error: StoreError): StoreError {
    if (this.failure) return this.failure
    this.failure = error
    this.watchdog.stop()
    const client = this.#client
    if (client?.stream) client.stream.destroy()
    else client?.disconnect()
    this.onLost(error, this.watchdog.idle)
    return error
  }

  /** Ends the connection once the commands in flight are answered. */
  retire(): void {
    this.#retired = true
    if (this.watchdog.idle) setImmediate(() => this.watchdog.idle && this.fail('is no longer in use'))
  }

  readonly #answered = (reply: unknown): unknown => {
    this.watchdog.finish()
    if (this.failure) throw this.failure
    if (this.#retired) this.retire()
    return reply
  }

  /** The client's error is not kept as the cause: it holds the command's arguments, and so users' values. */
  readonly #failed = (error: Error): never => {
    if (error.name !== 'ReplyError') this.fail('closed the connection')
    else if (UNFIT.test(error.message)) this.fail(`cannot be used: ${error.message}`)
    this.#answered(undefined)
    throw new Refusal(this.label, error.message)
  }
}

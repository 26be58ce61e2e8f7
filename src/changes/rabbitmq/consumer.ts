import { connect, type ChannelModel, type ConfirmChannel, type ConsumeMessage } from 'amqplib'
import { ignore } from '../../base/async.ts'
import { InputError } from '../../base/errors.ts'
import { FeedError, type FeedRunner } from '../feed.ts'
import { Pump } from '../pump.ts'
import type { MessageReader } from '../queue/reader.ts'

interface Consumer {
  feed: FeedRunner
  reader: MessageReader
  url: string
  queue: string
  unreadableQueue: string
  prefetch: number
  connection: Readonly<Record<string, unknown>> | undefined
}

const [ACCESS_REFUSED, NOT_FOUND] = [403, 404]
const CONNECT_TIMEOUT_MS = 10_000
const NOTHING = Promise.resolve()

/** Consumes over one connection. When that ends, the broker delivers again whatever was not acknowledged. */
export async function consume(consumer: Consumer, closing: AbortSignal): Promise<void> {
  const { feed, reader, queue, unreadableQueue } = consumer
  using pump = new Pump<ConsumeMessage, Promise<void>>(feed, closing)
  const connecting = dial(consumer)
  const ended = (): void => pump.fail(new FeedError('RabbitMQ closed the connection, or cancelled the consumer.'))
  connecting.then((opened) => opened.on('error', pump.fail).on('close', ended), ignore)
  pump.signal.addEventListener('abort', () => void connecting.then((opened) => opened.close()).catch(ignore))

  const channel = await pump.guard(connecting.then((opened) => open(opened.createConfirmChannel(), consumer)))
  channel.on('error', pump.fail).on('close', ended)
  channel.on('return', () => pump.fail(new FeedError(`The queue '${unreadableQueue}' is gone.`)))
  const receive = (message: ConsumeMessage | null): void => {
    if (message === null) return ended()
    const { time = Date.now(), error } = reader.read(message.content, pump.changes())
    if (error) feed.sink.alert('feed-unreadable', `A message was moved to '${unreadableQueue}'. ${error.message}`)
    pump.begin(error ? setAside(channel, unreadableQueue, message, error).catch(pump.fail) : NOTHING, time)
    pump.changes()
    pump.reach(message)
  }
  await pump.guard(channel.consume(queue, receive))
  feed.enter('following')
  await pump.run(
    {
      visible: (copies) => Promise.all(copies).then(() => true),
      // The prefetch count is the back-pressure, and the heartbeats of AMQP find a dead connection.
      pause: ignore,
      resume: ignore,
      confirmed: (message) => channel.ack(message, true),
    },
    Infinity,
  )
}

export function dial({ url, connection }: Consumer): Promise<ChannelModel> {
  return connect(url, { timeout: CONNECT_TIMEOUT_MS, noDelay: true, ...connection })
}

async function open(
  opening: Promise<ConfirmChannel>,
  { queue, unreadableQueue, prefetch }: Consumer,
): Promise<ConfirmChannel> {
  // A failed call rejects, and is also emitted.
  const channel = (await opening).on('error', ignore)
  try {
    await channel.checkQueue(queue)
    await channel.assertQueue(unreadableQueue, { durable: true })
  } catch (cause) {
    const { code } = cause as { code?: number }
    if (code === NOT_FOUND) {
      throw new InputError(
        `There is no queue '${queue}'. Declare it as durable, and bind it to the changes' exchange.`,
        { cause },
      )
    }
    if (code !== ACCESS_REFUSED) throw cause
    throw new InputError(
      `The user needs to read '${queue}', configure '${unreadableQueue}', and write to amq.default.`,
      { cause },
    )
  }
  await channel.prefetch(prefetch)
  return channel
}

/** Resolves once the broker has the copy. An expiration or a user id of the original would lose it, or have it refused. */
function setAside(channel: ConfirmChannel, queue: string, message: ConsumeMessage, error: Error): Promise<void> {
  const { expiration: _expiration, userId: _userId, headers, ...properties } = message.properties
  const options = {
    ...properties,
    headers: { ...headers, CC: undefined, 'x-cachefence-error': error.message.slice(0, 1000) },
    persistent: true,
    mandatory: true,
  }
  return new Promise((resolve, reject) =>
    channel.sendToQueue(queue, message.content, options, (refusal: Error | null) =>
      refusal ? reject(refusal) : resolve(),
    ),
  )
}

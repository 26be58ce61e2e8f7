import type { OutgoingHttpHeaders, ServerResponse } from 'node:http'
import type { Cancel, Clock } from '../base/clock.ts'
import { type Exchange, HOLD_BYTES, HOLD_MS, isEventStream } from './exchange.ts'
import type { HeaderBag } from './headers.ts'

type Method = (...args: unknown[]) => unknown

function headersOf(res: ServerResponse): HeaderBag {
  return {
    get: (name) => res.getHeader(name)?.toString() ?? null,
    set: (name, value) => void res.setHeader(name, value),
    delete: (name) => res.removeHeader(name),
  }
}

/** Does what `writeHead` does, short of fixing the head. */
function stageHead(res: ServerResponse, [status, ...rest]: unknown[]): void {
  res.statusCode = status as number
  if (typeof rest[0] === 'string') res.statusMessage = rest.shift() as string
  const given = (rest[0] ?? rest[1] ?? {}) as OutgoingHttpHeaders | (string | string[])[]
  if (!Array.isArray(given)) {
    for (const [name, value] of Object.entries(given)) res.setHeader(name, value!)
    return
  }
  // Names and values take turns in the list, and a name may come twice.
  const list = Array.isArray(given[0]) ? given.flat() : given
  for (let at = 0; at < list.length; at += 2) res.removeHeader(list[at] as string)
  for (let at = 0; at < list.length; at += 2) res.appendHeader(list[at] as string, list[at + 1]!)
}

/** A copy, since the writer may use its buffer again once it has been called back. */
function bytesOf([chunk, encoding]: unknown[]): Buffer {
  if (typeof chunk !== 'string') return Buffer.from(chunk as Uint8Array)
  return Buffer.from(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8')
}

/**
 * Holds back a Node.js response until its body has ended, or has proved to be a stream, so that `exchange` can set the
 * headers first. The methods stay wrapped afterwards, since other middleware may have wrapped them in turn.
 */
export function holdResponse(res: ServerResponse, method: string, exchange: Exchange, clock: Clock): void {
  const methods = res as unknown as Record<'writeHead' | 'write' | 'end' | 'flushHeaders' | 'setHeader', Method>
  const { writeHead, write, end, flushHeaders, setHeader } = methods
  const headers = headersOf(res)
  let chunks: Buffer[] = []
  let bytes = 0
  let holding = true
  let cancelTimer: Cancel | undefined

  /** The handler has begun its body. An error handler looks at `headersSent` before it begins another. */
  function begin(): void {
    if (isEventStream(headers)) return releaseStream()
    if (cancelTimer !== undefined) return
    cancelTimer = clock.after(HOLD_MS, releaseStream)
    Object.defineProperty(res, 'headersSent', { value: true, configurable: true })
  }

  /** Sets the headers, and returns what is to be sent of the chunks that were held. */
  function release(ended: boolean): Buffer | undefined {
    const held = chunks
    holding = false
    chunks = []
    if (cancelTimer !== undefined) {
      cancelTimer()
      Reflect.deleteProperty(res, 'headersSent')
    }
    const notModified = exchange.finish(method, res.statusCode, headers, ended ? held : undefined)
    if (notModified) {
      res.statusCode = 304
      // Not an assignment, at which HTTP/2 warns.
      Reflect.deleteProperty(res, 'statusMessage')
    }
    return notModified || held.length === 0 ? undefined : held.length === 1 ? held[0] : Buffer.concat(held)
  }

  function releaseStream(): void {
    const held = release(false)
    try {
      res.writeHead(res.statusCode)
      if (held === undefined) flushHeaders.call(res)
      else write.call(res, held)
    } catch (error) {
      // A bad status would have been thrown at the handler. From a timer it would end the process.
      res.destroy(error as Error)
    }
  }

  methods.writeHead = (...args) => {
    if (!holding) return writeHead.apply(res, args)
    stageHead(res, args)
    return res
  }
  methods.write = (...args) => {
    if (!holding) return write.apply(res, args)
    const chunk = bytesOf(args)
    chunks.push(chunk)
    bytes += chunk.length
    if (bytes > HOLD_BYTES) releaseStream()
    else begin()
    const callback = args.at(-1)
    if (typeof callback === 'function') process.nextTick(callback)
    return true
  }
  methods.end = (...args) => {
    if (!holding) return end.apply(res, args)
    const callback = typeof args.at(-1) === 'function' ? args.pop() : undefined
    if (args[0]) chunks.push(Buffer.isBuffer(args[0]) ? args[0] : bytesOf(args))
    return end.call(res, release(true), undefined, callback)
  }
  methods.flushHeaders = () => {
    if (holding) releaseStream()
    else flushHeaders.call(res)
  }
  methods.setHeader = (name, value) => {
    setHeader.call(res, name, value)
    // Session middleware sets its cookie at the last moment, as the head is written.
    if (!holding && (name as string).toLowerCase() === 'set-cookie') exchange.retract(headers)
    return res
  }
}

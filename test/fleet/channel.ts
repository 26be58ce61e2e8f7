import type { EventEmitter } from 'node:events'

type Handlers = Record<string, (...parameters: any[]) => unknown>

/** The other side's handlers, each of which now answers with a promise. */
export type Remote<Other extends Handlers> = {
  [Name in keyof Other]: (...parameters: Parameters<Other[Name]>) => Promise<Awaited<ReturnType<Other[Name]>>>
}

interface Port extends EventEmitter {
  send?(message: object, callback: (error: Error | null) => void): unknown
}

/** Calls in both directions between a test and a child process. A call to a process that died never settles. */
export function openChannel<Other extends Handlers>(port: Port, handlers: Handlers): Remote<Other> {
  const calls = new Map<number, PromiseWithResolvers<unknown>>()
  const send = (message: object) => port.send!(message, () => {})
  let lastId = 0

  port.on('message', ({ id, name, parameters, result, error }) => {
    if (name !== undefined) {
      return void Promise.try(handlers[name]!, ...parameters).then(
        (value) => send({ id, result: value }),
        (cause) => send({ id, error: { name: cause.name, message: cause.message } }),
      )
    }
    if (error) calls.get(id)!.reject(Object.assign(new Error(), error))
    else calls.get(id)!.resolve(result)
    calls.delete(id)
  })

  const call = (name: string, ...parameters: unknown[]) => {
    calls.set(++lastId, Promise.withResolvers())
    send({ id: lastId, name, parameters })
    return calls.get(lastId)!.promise
  }
  return new Proxy({} as Remote<Other>, {
    get: (_, name: string) => (name === 'then' ? undefined : call.bind(undefined, name)),
  })
}

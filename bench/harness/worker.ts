import { fork } from 'node:child_process'
import { once } from 'node:events'
import { FROM_SOURCE } from '../../test/support/process.ts'

export interface Worker extends AsyncDisposable {
  /** Runs `task`, an export of the worker's module, in the worker. Arguments and result are structured clones. */
  call<Parameters extends unknown[], Result>(
    task: (...parameters: Parameters) => Result,
    ...parameters: Parameters
  ): Promise<Awaited<Result>>
  /** `kill -9`. */
  kill(): Promise<void>
}

export interface Request {
  id: number
  name: string
  parameters: unknown[]
}

export type Reply = { id: number; result: unknown } | { id: number; error: string }

/**
 * Loads a module in a process of its own, so that one contender's JIT state and garbage never burden another. With
 * `BENCH_PROFILE` set to a folder, each worker leaves a CPU profile there.
 */
export function startWorker(moduleUrl: string): Worker {
  const profiling = process.env.BENCH_PROFILE ? ['--cpu-prof', `--cpu-prof-dir=${process.env.BENCH_PROFILE}`] : []
  const child = fork(new URL('./worker-main.ts', import.meta.url), [moduleUrl], {
    execArgv: ['--expose-gc', FROM_SOURCE, ...profiling],
    serialization: 'advanced',
  })
  const calls = new Map<number, PromiseWithResolvers<unknown>>()
  let lastId = 0

  child.on('message', (reply: Reply) => {
    const call = calls.get(reply.id)!
    calls.delete(reply.id)
    if ('error' in reply) call.reject(new Error(`In a worker: ${reply.error}`))
    else call.resolve(reply.result)
  })
  const exited = once(child, 'exit').then(([code, signal]) => {
    for (const call of calls.values()) call.reject(new Error(`A worker ended with ${signal ?? code}`))
  })

  return {
    call(task, ...parameters) {
      const call = Promise.withResolvers<unknown>()
      calls.set(++lastId, call)
      child.send({ id: lastId, name: task.name, parameters } satisfies Request, (error) => error && call.reject(error))
      return call.promise as never
    },
    kill() {
      child.kill('SIGKILL')
      return exited
    },
    [Symbol.asyncDispose]() {
      if (child.connected) child.disconnect()
      return exited
    },
  }
}

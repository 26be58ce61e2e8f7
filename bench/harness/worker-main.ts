import { inspect } from 'node:util'
import type { Reply, Request } from './worker.ts'

const tasks: Promise<Record<string, (...parameters: unknown[]) => unknown>> = import(process.argv[2]!)

async function answer({ id, name, parameters }: Request): Promise<Reply> {
  try {
    const task = (await tasks)[name]
    if (!task) throw new Error(`${process.argv[2]} must export '${name}' for a worker to run it`)
    return { id, result: await task(...parameters) }
  } catch (error) {
    return { id, error: inspect(error) }
  }
}

process.on('message', (request: Request) => void answer(request).then((reply) => process.send!(reply)))
process.on('disconnect', () => process.exit())

import type { ServerProcess } from './process.ts'

/** A server that keeps its port and its data over restarts. */
export interface Service extends AsyncDisposable {
  /** Starts it again, and resolves once it answers. */
  start(): Promise<void>
  /** Ends it at once, as a crash would. */
  stop(): Promise<void>
  /** A crash and a start. */
  restart(): Promise<void>
}

/** `launch` resolves once the server answers. */
export async function startService(
  launch: () => Promise<ServerProcess>,
  crash: (server: ServerProcess) => Promise<void> = (server) => server.kill(),
): Promise<Service> {
  let server = await launch()
  const start = async () => void (server = await launch())
  const stop = () => crash(server)
  return { start, stop, restart: () => stop().then(start), [Symbol.asyncDispose]: stop }
}

import { once } from 'node:events'
import type { Server } from 'node:http'
import type { AddressInfo } from 'node:net'

const HOST = '127.0.0.1'
const DEFAULT_PORT = 3000

/** Listens on loopback: on `port` if given, else on 3000 or, when that is taken, on a free one. Returns the origin. */
export async function listen(server: Server, port: string | undefined): Promise<string> {
  const bind = (number: number) => once(server.listen(number, HOST), 'listening')
  if (!port) await bind(DEFAULT_PORT).catch(() => bind(0))
  else if (/^\d+$/.test(port) && Number(port) < 65_536) await bind(Number(port))
  else throw new Error(`PORT must be a number up to 65535, but it is '${port}'. Example: PORT=8080 npm start`)
  return `http://${HOST}:${(server.address() as AddressInfo).port}`
}

import { subscribe } from 'node:diagnostics_channel'
import type { Socket } from 'node:net'

/*
 * Link faults on this process's own connections to Redis. A proxy cannot do this under Sentinel and Cluster, whose
 * servers tell clients their true addresses.
 */

const sockets = new Set<Socket>()
let affect: ((socket: Socket) => void) | undefined
const mends: (() => void)[] = []

subscribe('net.client.socket', (message) => {
  const { socket } = message as { socket: Socket }
  socket.once('connect', () => {
    sockets.add(socket)
    affect?.(socket)
  })
  socket.once('close', () => sockets.delete(socket))
})

function apply(ports: number[], fault: (socket: Socket) => void): void {
  affect = (socket) => void (ports.includes(socket.remotePort!) && fault(socket))
  sockets.forEach(affect)
}

/** Resets the connections to these ports, and each new one. */
export function cut(ports: number[]): void {
  apply(ports, (socket) => socket.resetAndDestroy())
}

/** Holds back replies, and requests too unless `oneWay`. Nothing is closed, and `heal` delivers it all late. */
export function silence(ports: number[], oneWay: boolean): void {
  apply(ports, (socket) => {
    socket.pause().resume = () => socket
    if (!oneWay) socket.cork()
    mends.push(() => {
      Reflect.deleteProperty(socket, 'resume')
      socket.resume().uncork()
    })
  })
}

export function heal(): void {
  affect = undefined
  for (const mend of mends.splice(0)) mend()
}

import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { chmodSync, mkdtempSync } from 'node:fs'
import { createServer, type Server, type Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

export const LOOPBACK = '127.0.0.1'

/** Makes a child `node` resolve `cachefence` and its subpaths to src/. */
export const FROM_SOURCE = '--conditions=cachefence-source'

// Ports and their locks lie below the ephemeral range, so no outgoing connection takes one in the meantime.
const FIRST_PORT = 12_000
const PORT_COUNT = 10_000
const OUTPUT_KEPT = 64_000

async function tryListen(port: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).listen(port, LOOPBACK)
  return once(server, 'listening').then(
    () => server,
    () => undefined,
  )
}

/**
 * A loopback port that is this process's until it exits, also while its server is down. The reservation is a listener
 * on a twin port, which other test files see and the kernel frees.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 1000; attempt++) {
    const port = FIRST_PORT + randomInt(PORT_COUNT)
    const lock = (await tryListen(port + PORT_COUNT))?.unref()
    const probe = lock && (await tryListen(port))
    if (probe) return probe[Symbol.asyncDispose]().then(() => port)
    lock?.close()
  }
  throw new Error('No free loopback port was found')
}

/** Runs a shell command once this process is gone, however it ends: the kernel closes the pipe that `read` waits on. */
function afterExit(command: string, argument: string): ChildProcess {
  const watchdog = spawn('sh', ['-c', `read _; ${command}`, 'watchdog', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  })
  watchdog.unref()
  ;(watchdog.stdin as Socket).unref()
  return watchdog
}

let tempRoot: string | undefined

/** A new empty folder outside the checkout, removed when this process ends. */
export function tempDir(name = 'dir'): string {
  if (tempRoot === undefined) {
    tempRoot = mkdtempSync(join(tmpdir(), 'cachefence-'))
    // Some servers run as a user of their own, who has to reach the folder.
    chmodSync(tempRoot, 0o755)
    afterExit('sleep 1; rm -rf "$1"', tempRoot)
  }
  return mkdtempSync(join(tempRoot, `${name}-`))
}

export interface WaitOptions {
  /** Milliseconds. Default 20,000. */
  timeout?: number
  interval?: number
  /** Names the condition in the error. */
  what?: string
}

type Truthy<Value> = Exclude<Value, false | 0 | '' | null | undefined>

/** Polls until `condition` gives something truthy, and returns that. A condition that throws counts as not yet met. */
export async function waitFor<Value>(
  condition: () => Value | PromiseLike<Value>,
  { timeout = 20_000, interval = 20, what = String(condition) }: WaitOptions = {},
): Promise<Truthy<Value>> {
  const deadline = performance.now() + timeout
  for (;;) {
    let cause: unknown
    try {
      const value = await condition()
      if (value) return value as Truthy<Value>
    } catch (error) {
      cause = error
    }
    if (performance.now() > deadline) throw new Error(`Waited ${timeout} ms in vain for ${what}`, { cause })
    await sleep(interval)
  }
}

export interface ServerProcess extends AsyncDisposable {
  child: ChildProcess
  /** The end of what it wrote to stdout and stderr. */
  output(): string
  /** The exit code, or the signal that ended it. Never rejects. */
  exited: Promise<number | string>
  /** As `waitFor`, but fails at once, with the output, if the process ends first. */
  until<Value>(condition: () => Value | PromiseLike<Value>, options?: WaitOptions): Promise<Truthy<Value>>
  /** SIGTERM, or the given signal; resolves once it has ended. */
  stop(signal?: NodeJS.Signals): Promise<void>
  /** `kill -9`; resolves once it has ended. */
  kill(): Promise<void>
  /** SIGSTOP. */
  pause(): void
  resume(): void
}

/** Starts a program in a process group of its own, which dies with this process even if that is killed. */
export function spawnServer(command: string, args: readonly string[], options: SpawnOptions = {}): ServerProcess {
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options, detached: true })
  const { pid } = child
  const watchdog = pid === undefined ? undefined : afterExit('kill -KILL "-$1"', String(pid))
  let output = ''
  let running = true
  const record = (text: string) => (output = (output + text).slice(-OUTPUT_KEPT))
  for (const stream of [child.stdout, child.stderr]) stream?.setEncoding('utf8').on('data', record)

  const exited = new Promise<number | string>((resolve) => {
    child.on('exit', () => {
      running = false
      // The watchdog now ends whatever the program left behind in its group.
      watchdog?.stdin?.end()
    })
    child.on('close', (code, signal) => resolve(code ?? signal ?? 'unknown'))
    child.on('error', (error) => record(`${error.message} (\`npm test\` installs the programs that the tests need)\n`))
  })
  const signalGroup = (signal: NodeJS.Signals) => {
    if (running && pid !== undefined) process.kill(-pid, signal)
  }
  const stop = async (signal: NodeJS.Signals = 'SIGTERM') => {
    signalGroup(signal)
    if (signal !== 'SIGKILL') signalGroup('SIGCONT')
    await exited
  }

  return {
    child,
    exited,
    output: () => output,
    async until(condition, waitOptions) {
      let ended = false
      void exited.then(() => (ended = true))
      const value = await waitFor(async () => ended || { value: await truthy(condition) }, {
        what: String(condition),
        ...waitOptions,
      }).catch((cause: unknown) => {
        throw new Error(`${command} did not get there. Its output:\n${output}`, { cause })
      })
      if (value === true) throw new Error(`${command} ended (${await exited}). Its output:\n${output}`)
      return value.value
    },
    stop,
    kill: () => stop('SIGKILL'),
    pause: () => signalGroup('SIGSTOP'),
    resume: () => signalGroup('SIGCONT'),
    [Symbol.asyncDispose]: () => stop('SIGKILL'),
  }
}

async function truthy<Value>(condition: () => Value | PromiseLike<Value>): Promise<Truthy<Value>> {
  const value = await condition()
  if (!value) throw new Error('The condition was not met')
  return value as Truthy<Value>
}

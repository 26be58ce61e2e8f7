import { isUtf8 } from 'node:buffer'
import { createReadStream } from 'node:fs'
import { InputError, messageOf } from '../base/errors.ts'

const MB = 1024 * 1024

export function nameOf(path: string): string {
  return path === '-' ? 'standard input' : path
}

/** The text of a UTF-8 file, or of standard input for `-`, without a byte-order mark and with `\n` for line ends. */
export async function readText(path: string, mostMb: number): Promise<string> {
  const chunks: Buffer[] = []
  let size = 0
  try {
    for await (const chunk of (path === '-' ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
      size += chunk.length
      if (size > mostMb * MB) throw new Error(`it is over the limit of ${mostMb} MB`)
      chunks.push(chunk)
    }
    const bytes = Buffer.concat(chunks)
    if (!isUtf8(bytes) || bytes.includes(0)) throw new Error('it is not UTF-8 text. Save it with the encoding UTF-8')
    return new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n')
  } catch (cause) {
    throw new InputError(`Cannot read ${nameOf(path)}: ${messageOf(cause)}.`, { cause })
  }
}

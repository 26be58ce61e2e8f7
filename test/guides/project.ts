import { execFile } from 'node:child_process'
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { tempDir } from '../support/process.ts'

export const ROOT = join(import.meta.dirname, '../..')

/** What the compiler finds wrong with the project in `folder`. */
export async function typeErrors(folder: string): Promise<string> {
  return promisify(execFile)(join(ROOT, 'node_modules/.bin/tsc'), ['-p', folder]).then(
    () => '',
    (error) => error.stdout || error.message,
  )
}

/** A user's project with these files, which can import cachefence and this repository's other packages. */
export function createProject(files: Record<string, string>): string {
  const outer = tempDir('project')
  const folder = join(outer, 'app')
  mkdirSync(join(folder, 'node_modules'), { recursive: true })
  symlinkSync(join(ROOT, 'node_modules'), join(outer, 'node_modules'))
  symlinkSync(ROOT, join(folder, 'node_modules/cachefence'))
  const compilerOptions = { experimentalDecorators: true, erasableSyntaxOnly: false, declaration: false }
  const tsconfig = { extends: join(ROOT, 'tsconfig.json'), compilerOptions, include: ['*.ts'], exclude: [] }
  const all = { ...files, 'package.json': '{"type":"module"}', 'tsconfig.json': JSON.stringify(tsconfig) }
  for (const [name, text] of Object.entries(all)) writeFileSync(join(folder, name), text)
  return folder
}

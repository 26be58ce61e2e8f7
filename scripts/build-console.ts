// Compiles the console's browser code into src/console/bundle.ts, so that serving it reads no file.
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { build } from 'esbuild'

const CONSOLE = join(import.meta.dirname, '../src/console')
const TARGET = join(CONSOLE, 'bundle.ts')
const NOTICES = ['preact', 'diff'].map((name) => {
  const license = readFileSync(new URL('LICENSE', import.meta.resolve(`${name}/package.json`)), 'utf8')
  return `/*! Includes ${name}.\n${license}*/`
})

const { outputFiles } = await build({
  absWorkingDir: join(CONSOLE, 'app'),
  entryPoints: { console: 'main.tsx', index: 'index.html', icon: 'icon.svg' },
  loader: { '.html': 'copy', '.svg': 'copy' },
  banner: { js: NOTICES.join('\n') },
  bundle: true,
  minify: true,
  format: 'esm',
  outdir: 'out',
  write: false,
})

const files = Object.fromEntries(outputFiles.map((file) => [basename(file.path), file.text]))
const source = `// Generated from app/ by scripts/build-console.ts.
export const FILES: Record<string, string> = ${JSON.stringify(files, null, 2)}
`

if (!existsSync(TARGET) || readFileSync(TARGET, 'utf8') !== source) {
  // A process that starts meanwhile gets the old file or the new one, never half of it.
  const draft = `${TARGET}.${process.pid}`
  writeFileSync(draft, source)
  renameSync(draft, TARGET)
}

// Installs what is missing: `packages` for the npm packages, `programs` for the Debian programs of the tests, and
// `bench` for the peers and the programs of the benchmarks.
import { spawnSync, type StdioOptions } from 'node:child_process'
import { join } from 'node:path'
import { isInstalled, type Program, PROGRAMS } from './programs.ts'

const ROOT = join(import.meta.dirname, '..')

function succeeds([command = '', ...args]: string[], stdio: StdioOptions = 'inherit'): boolean {
  return spawnSync(command, args, { cwd: ROOT, stdio }).status === 0
}

function giveUp(problem: string, command: string): never {
  console.error(`\n${problem} Run this, then try again:\n\n  ${command}\n`)
  process.exit(1)
}

function installPackages(folder: string): void {
  const npm = ['npm', '--prefix', folder]
  if (succeeds([...npm, 'ls', '--include=dev'], 'ignore')) return
  console.log(`Installing the npm packages into ${join(folder, 'node_modules')}.`)
  const flags = ['--include=dev', '--no-save', '--ignore-scripts', '--no-audit', '--no-fund']
  if (!succeeds([...npm, 'install', ...flags])) {
    giveUp('The npm packages could not be installed.', [...npm, 'install'].join(' '))
  }
}

function installPrograms(programs: Program[]): void {
  const missing = programs.filter((program) => !isInstalled(program.provides))
  if (missing.length === 0) return
  const packages = missing.map((program) => program.package).join(' ')
  const units = missing.flatMap((program) => program.units ?? []).join(' ')
  const byHand = `sudo apt-get update && sudo apt-get install --no-install-recommends ${packages}`
  if (!isInstalled('apt-get')) giveUp(`This needs ${packages}, which Debian's apt-get installs.`, byHand)

  console.log(`This needs these Debian packages: ${packages}`)
  console.log('Installing them with apt-get, as root. Their system services are neither started nor enabled.')
  const sudo = process.stdin.isTTY ? ['sudo'] : ['sudo', '--non-interactive']
  const install = ['sh', 'scripts/install-debian.sh', packages, units]
  if (!succeeds(process.getuid?.() === 0 ? install : [...sudo, ...install])) {
    giveUp('The Debian packages could not be installed.', byHand)
  }
}

if (process.argv.includes('packages')) {
  installPackages('.')
  await import('./build-console.ts')
}
if (process.argv.includes('programs')) installPrograms(PROGRAMS)
if (process.argv.includes('bench')) {
  installPackages('bench')
  installPrograms(PROGRAMS.filter((program) => program.bench))
}

import { execFileSync } from 'node:child_process'
import { globSync } from 'node:fs'
import { availableParallelism, loadavg } from 'node:os'
import { basename } from 'node:path'
import { parseArgs } from 'node:util'
import { searchPath } from '../scripts/programs.ts'
import type { Scenario } from './harness/index.ts'

process.env.PATH = searchPath()

const names = globSync('scenarios/*.ts', { cwd: import.meta.dirname })
  .map((file) => basename(file, '.ts'))
  .toSorted()

function refuse(fault: string): never {
  console.error(`${fault}\nUsage: npm run bench -- [--quick] [--only TEXT] [${names.join('|')}]...`)
  process.exit(2)
}

function readArguments() {
  try {
    const options = { quick: { type: 'boolean', default: false }, only: { type: 'string', default: '' } } as const
    return parseArgs({ options, allowPositionals: true })
  } catch (error) {
    return refuse((error as Error).message)
  }
}

const { values, positionals } = readArguments()
const unknown = positionals.find((name) => !names.includes(name))
if (unknown !== undefined) refuse(`There is no scenario '${unknown}'.`)

const redisVersion = /v=(\S+)/.exec(execFileSync('redis-server', ['--version'], { encoding: 'utf8' }))?.[1]
console.log(
  `Node.js ${process.versions.node}, Redis ${redisVersion} on loopback, ${process.platform} ${process.arch}, ` +
    `${availableParallelism()} cores, load average ${loadavg()[0]!.toFixed(1)} at the start.` +
    (values.quick ? ' A quick run, whose figures are rough.' : ''),
)

for (const name of positionals.length > 0 ? positionals : names) {
  const started = performance.now()
  try {
    const { default: scenario } = (await import(`./scenarios/${name}.ts`)) as { default: Scenario }
    if (scenario.byNameOnly && positionals.length === 0) continue
    console.log(`\n## ${name}\n\n${scenario.about}`)
    await scenario.run({ quick: values.quick, wants: (row) => row.toLowerCase().includes(values.only.toLowerCase()) })
  } catch (error) {
    console.error(`\nThe scenario '${name}' failed:`, error)
    process.exitCode = 1
  }
  console.error(`\n(${name} took ${Math.round((performance.now() - started) / 1000)} s)`)
}

#!/usr/bin/env node
import { CommanderError } from 'commander'
import { createProgram } from './program.ts'

// A reader such as `head` may leave early. What was asked for is still carried out.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error
})

const program = createProgram()
try {
  await program.parseAsync()
} catch (error) {
  if (!(error instanceof CommanderError && error.exitCode === 0)) {
    const { reportFailure } = await import('./failure.ts')
    process.exitCode = reportFailure(error, program.opts().json === true)
  }
}

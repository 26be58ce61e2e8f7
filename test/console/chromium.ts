import { globSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { type Browser, chromium } from 'playwright-core'
import { searchPath } from '../../scripts/programs.ts'

export function launchBrowser(): Promise<Browser> {
  const [executablePath] = globSync(
    searchPath()
      .split(delimiter)
      .map((folder) => join(folder, 'chromium')),
  )
  if (!executablePath) throw new Error('chromium is missing (`npm test` installs the programs that the tests need)')
  return chromium.launch({ executablePath })
}

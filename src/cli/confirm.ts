import { createInterface } from 'node:readline/promises'
import { Stop } from './exit.ts'
import type { ChangeOptions } from './options.ts'
import { harmless } from './output.ts'

/** Returns once the user has agreed to `plan`, such as 'clear shop:product at …'. Without a terminal it needs --yes. */
export async function confirm({ yes }: ChangeOptions, plan: string): Promise<void> {
  if (yes) return
  if (!process.stdin.isTTY) throw new Stop('usage', `This would ${plan}. Add --yes to confirm.`)
  using terminal = createInterface({ input: process.stdin, output: process.stderr })
  const answer = await terminal.question(`This will ${harmless(plan)}. Go on? [y/N] `).catch(() => '')
  if (!/^y(es)?$/i.test(answer.trim())) throw new Stop('interrupted', 'Nothing was changed.')
}

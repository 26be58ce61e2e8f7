import { generateSecret } from '../../values/encryption.ts'
import type { Globals } from '../options.ts'
import { print } from '../output.ts'

export function run(options: Globals): void {
  const secret = generateSecret()
  print(options, { secret }, secret)
}

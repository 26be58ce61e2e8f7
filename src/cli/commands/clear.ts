import { InputError } from '../../base/errors.ts'
import { confirm } from '../confirm.ts'
import { type FleetOptions, openFleet } from '../fleet.ts'
import { line, print } from '../output.ts'

export async function run(options: FleetOptions & { all?: boolean }, cache?: string): Promise<void> {
  if ((cache === undefined) === !options.all) {
    throw new InputError('Name one cache, or all: `clear shop:product` or `clear --all`.')
  }
  await using fleet = await openFleet(options)
  const what = cache ?? 'every cache'
  await confirm(options, `clear ${what}, at ${fleet.where}, and send the next read of each key to the source`)
  await (cache === undefined ? fleet.clearAll() : fleet.clear(cache))
  print(options, cache === undefined ? { all: true } : { cache }, line(`Cleared ${what} on every instance.`))
}

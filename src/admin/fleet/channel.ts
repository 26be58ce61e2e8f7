import * as v from 'valibot'
import type { Runtime } from '../../cache/runtime.ts'

/** Hands `handler` each JSON message that fits `schema`. Others come from another release, and are passed over. */
export function listen<Message>(
  { store }: Runtime,
  channel: string,
  schema: v.GenericSchema<unknown, Message>,
  handler: (message: Message) => void,
): void {
  const parser = v.pipe(v.string(), v.parseJson(), schema)
  store.subscribe(channel, (text) => {
    const { success, output } = v.safeParse(parser, text)
    if (success) handler(output)
  })
}

import { expect, test } from 'vitest'
import { VirtualClock } from '../../test/support/virtual-clock.ts'
import { sleep } from '../base/clock.ts'
import { Pump } from './pump.ts'

function start(visible) {
  const clock = new VirtualClock()
  const done = []
  const feed = { clock, sink: { send: async () => done.push('sent') }, confirmed() {}, pause: (ms) => sleep(clock, ms) }
  const pump = new Pump(feed, new AbortController().signal)
  const stream = { visible, confirmed: (position) => done.push(position) }
  pump.run(stream, 15_000).then(
    () => done.push('finished'),
    (error) => done.push(error.message),
  )
  return { clock, pump, done }
}

test('a connection that falls silent ends the pump', async () => {
  const { clock, pump, done } = start()
  await clock.advance(14_000)
  pump.heard()
  await clock.advance(14_000)
  expect(done).toEqual([])
  await clock.advance(3000)
  expect(done).toEqual(['The connection has been silent for 15 s.'])
})

test('a pump finishes though changes keep coming, and the position stays', async () => {
  const add = (ticket) => {
    pump.begin(ticket, 0)
    pump.changes().add([{ tag: 'a' }])
    pump.reach(ticket)
  }
  let tickets = 0
  const { clock, pump, done } = start(() => sleep(clock, 1).then(() => (add(++tickets), true)))
  add('first')
  pump.finish()
  await clock.advance(50)
  expect(done).toEqual(['sent', 'first', 'finished'])
})

test('a commit that never becomes visible is reported, and neither sent nor passed', async () => {
  const { clock, pump, done } = start(async () => (pump.heard(), false))
  pump.begin('ticket', 0)
  pump.changes().add([{ tag: 'a' }])
  pump.reach('position')
  await clock.advance(62_000)
  expect(done).toEqual([expect.stringContaining('not become visible in 60 s')])
})

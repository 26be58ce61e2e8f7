import { hash } from 'node:crypto'

export interface Script {
  source: string
  sha: string
}

/** Redis refuses a script without `allow-oom` as a whole when its memory is full. */
export function script(flags: '' | 'allow-oom', body: string): Script {
  const source = `#!lua${flags && ` flags=${flags}`}\n${body}`
  return { source, sha: hash('sha1', source) }
}

export const HELPERS = `
-- tostring() would round a large number.
local function digits(number) return string.format('%.0f', number) end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- As redis.call, but a key of another type gives false and true instead of an error.
local function tolerant(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply, false end
  if not string.find(reply.err, 'WRONGTYPE', 1, true) then error(reply) end
  return false, true
end
`

import { HELPERS, script, type Script } from './script.ts'

/**
 * Opens every script on the control record.
 *
 * Guarantee: past these lines the record is whole and of this server's lineage, if need be by making it anew.
 * KEYS: head, log, marks, clears, members, declarations, jobs.
 * ARGV: the server's lineage; then the epoch for a new record, or '' to return nil rather than make one.
 */
const WHOLE_RECORD = `
${HELPERS}
local HEAD, LOG, MARKS, CLEARS, MEMBERS, DECLARATIONS, JOBS = unpack(KEYS, 1, 7)
-- Redis removes an empty collection, so each holds this filler. A part that is missing was therefore lost.
local FILLER = '\\n'

local function is(kind, key) return redis.call('TYPE', key).ok == kind end

-- The head: the position of the latest mark or clear, the latest position, the floor, 1 if settled, the log's bytes.
local lineage, epoch, marked, position, floor, settled, bytes =
  string.match(tolerant('GET', HEAD) or '', '^(%w+) (%w+) (%d+) (%d+) (%d+) ([01]) (%d+)$')

local function saveHead()
  local numbers = string.format('%.0f %.0f %.0f %d %.0f', marked, position, floor, settled, bytes)
  redis.call('SET', HEAD, lineage .. ' ' .. epoch .. ' ' .. numbers)
end

if lineage == ARGV[1] and is('list', LOG) and is('zset', MARKS) and is('hash', CLEARS) and is('hash', MEMBERS)
  and is('hash', DECLARATIONS) and is('zset', JOBS) then
  marked, position, floor, settled, bytes = marked + 0, position + 0, floor + 0, settled + 0, bytes + 0
elseif ARGV[2] == '' then
  return false
else
  redis.call('UNLINK', HEAD, LOG, MARKS, CLEARS, MEMBERS, DECLARATIONS)
  if not is('zset', JOBS) then redis.call('UNLINK', JOBS) end
  redis.call('RPUSH', LOG, FILLER)
  redis.call('ZADD', MARKS, 0, FILLER)
  redis.call('ZADD', JOBS, 'inf', FILLER)
  for _, key in ipairs({ CLEARS, MEMBERS, DECLARATIONS }) do redis.call('HSET', key, FILLER, 0) end
  lineage, epoch, marked, position, floor, settled, bytes = ARGV[1], ARGV[2], 0, 0, 0, 0, #FILLER
  saveHead()
end
`

/** A script on the control record, whose own arguments begin at `ARGV[3]`. It works on a full Redis. */
export function controlScript(body: string): Script {
  return script('allow-oom', WHOLE_RECORD + body)
}

/** The filler, as replies show it. */
export const FILLER = '\n'

import { JOB_LIMIT, LOG_LENGTH, LOG_PAGE, MARK_LIMIT, MARK_PAGE } from '../../port.ts'
import { controlScript } from './record.ts'

/** The log is written even when Redis is full, so its size is capped as well as its length. */
export const LOG_BYTES = 16 * 2 ** 20
/** A page of records ends early once it is this large. */
const PAGE_BYTES = 256 * 2 ** 10

export const APPEND = controlScript(`
-- Removes keys, then logs and publishes one record, and returns the members who have to acknowledge it.
-- KEYS, after the record's: the keys to remove.
-- ARGV: the log's channel; the payload; the number of marks; the marks; then each clear's name and its value, or ''
-- for the record's position.
local channel, payload, lastMark = ARGV[3], ARGV[4], 5 + ARGV[5]
if #KEYS > 7 then redis.call('UNLINK', unpack(KEYS, 8)) end
position = position + 1
local here = digits(position)
if #ARGV > 5 then marked = position end

if lastMark > 5 then
  for at = 6, lastMark do redis.call('ZADD', MARKS, here, ARGV[at]) end
  -- The filler has rank 0.
  local excess = redis.call('ZCARD', MARKS) - 1 - ${MARK_LIMIT}
  if excess > 0 then
    floor = tonumber(redis.call('ZRANGE', MARKS, excess, excess, 'WITHSCORES')[2])
    redis.call('ZREMRANGEBYRANK', MARKS, 1, excess)
  end
end

for at = lastMark + 1, #ARGV, 2 do
  local before = tonumber(redis.call('HGET', CLEARS, ARGV[at])) or 0
  redis.call('HSET', CLEARS, ARGV[at], digits(math.max(tonumber(ARGV[at + 1]) or position, before)))
end

local record = epoch .. ' ' .. here .. ' ' .. digits(floor) .. ' ' .. payload
local length = redis.call('RPUSH', LOG, record)
bytes = bytes + #record
while length > ${LOG_LENGTH} or (bytes > ${LOG_BYTES} and length > 1) do
  bytes = math.max(bytes - #redis.call('LPOP', LOG), 0)
  length = length - 1
end
saveHead()
redis.call('SPUBLISH', channel, record)
return { epoch, position, floor, settled, redis.call('HGETALL', MEMBERS) }
`)

export const SYNC = controlScript(`
-- Lists a member and reads the log in one step, so that each record is either returned or waits for that member.
-- ARGV: the caller's epoch and position; its id as a member, or ''; its renewal; 1 to settle; 1 for the members.
local sameEpoch, member = ARGV[3] == epoch, ARGV[5]
local after = sameEpoch and tonumber(ARGV[4]) or 0
if member ~= '' then redis.call('HSET', MEMBERS, member, ARGV[6]) end
if ARGV[7] == '1' and sameEpoch and settled == 0 then
  settled = 1
  saveHead()
end

local behind = position - after
local records, marks, clears = false, {}, {}
if member ~= '' and sameEpoch and behind >= 0 and behind <= redis.call('LLEN', LOG) then
  records = {}
  local wanted, size = math.min(behind, ${LOG_PAGE}), 0
  while #records < wanted and size < ${PAGE_BYTES} do
    local from = #records - behind
    for _, record in ipairs(redis.call('LRANGE', LOG, from, from + math.min(wanted - #records, 8) - 1)) do
      records[#records + 1] = record
      size = size + #record
    end
  end
elseif marked > after then
  marks = redis.call('ZRANGE', MARKS, '(' .. digits(after), 'inf', 'BYSCORE', 'LIMIT', 0, ${MARK_PAGE}, 'WITHSCORES')
  clears = redis.call('HGETALL', CLEARS)
end

local now = math.floor(microseconds() / 1000)
local due = redis.call('ZCOUNT', JOBS, '-inf', digits(now))
local members = ARGV[8] == '1' and redis.call('HGETALL', MEMBERS) or {}
return { epoch, position, floor, settled, members, now, due, records, marks, clears }
`)

export const DISMISS = controlScript(`
-- Removes members, but not one that has renewed since the caller looked.
-- ARGV: each member's id and its renewal, or '' for any.
for at = 3, #ARGV, 2 do
  local member, renewal = ARGV[at], ARGV[at + 1]
  if renewal == '' or redis.call('HGET', MEMBERS, member) == renewal then redis.call('HDEL', MEMBERS, member) end
end
return 1
`)

export const DECLARE = controlScript(`
-- The first value given to a name stands for the whole epoch. Returns the epoch, then each name's value.
-- ARGV: for each name, the name, 1 to give it a value or 0 to ask only, and the value.
local reply = { epoch }
for at = 3, #ARGV, 3 do
  if ARGV[at + 1] == '1' then redis.call('HSETNX', DECLARATIONS, ARGV[at], ARGV[at + 2]) end
  reply[#reply + 1] = redis.call('HGET', DECLARATIONS, ARGV[at])
end
return reply
`)

export const JOBS = controlScript(`
-- Removes, adds and takes jobs. A job that is taken stays, due again later, until it is reported as done.
-- ARGV: how many to take; for how many ms to hide them; for how many jobs there must be room beyond those added here;
-- the number of jobs done; those jobs; then each job to add and its delay in ms.
local limit, hide, reserved, lastDone = tonumber(ARGV[3]), ARGV[4], ARGV[5], 6 + ARGV[6]
local now = math.floor(microseconds() / 1000)
for at = 7, lastDone do redis.call('ZREM', JOBS, ARGV[at]) end

local waiting = redis.call('ZCARD', JOBS) - 1 + reserved
if waiting + (#ARGV - lastDone) / 2 > ${JOB_LIMIT} then
  for at = lastDone + 1, #ARGV, 2 do
    if not redis.call('ZSCORE', JOBS, ARGV[at]) then waiting = waiting + 1 end
  end
  if waiting > ${JOB_LIMIT} then return redis.error_reply('LIMIT More than ${JOB_LIMIT} delayed jobs would wait.') end
end
for at = lastDone + 1, #ARGV, 2 do redis.call('ZADD', JOBS, digits(now + ARGV[at + 1]), ARGV[at]) end

if limit == 0 then return {} end
local taken = redis.call('ZRANGE', JOBS, '-inf', digits(now), 'BYSCORE', 'LIMIT', 0, limit)
for _, job in ipairs(taken) do redis.call('ZADD', JOBS, digits(now + hide), job) end
return taken
`)

export const TRIM_LOG = controlScript(`
-- Drops the log's records from before a position. A member that still needs them finds a gap, and empties its L1.
-- ARGV: that position's epoch, and the position.
if ARGV[3] ~= epoch then return 0 end
for _ = 1, redis.call('LLEN', LOG) - (position - ARGV[4] + 1) do
  bytes = math.max(bytes - #redis.call('LPOP', LOG), 0)
end
saveHead()
return 1
`)

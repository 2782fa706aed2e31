-- The sandbox entry for a participant in a simulation: in memory, on virtual time, and silent.
-- All that it does is inside one transaction, so that a rollback makes it new again.

local environment = require "skald.sandbox.environment"
local jobs = require "skald.sandbox.jobs"
local json = require "skald.json"
local participant = require "skald.sandbox.participant"
local sql = require "skald.sql"

local entry = setmetatable({}, { __index = participant })

---@type saga.Participant, Database
local declared, db
local now, changes, in_request = 0, 0, false

local has_read_time = false

-- The columns that SQLite numbers by itself, and those that refer to one.
local SERIALS = [[
  create temp table skald_serial as with serial as (
    select t.name as parent, c.name from sqlite_schema t, pragma_table_info(t.name) c
    where t.type = 'table' and t.name not like 'skald!_%' escape '!' and c.pk
      and not exists (select * from pragma_index_list(t.name) where origin = 'pk'))
  select name from serial union
  select k."from" from sqlite_schema t, pragma_foreign_key_list(t.name) k
  where k."table" in (select parent from serial);
]]

function environment.now()
  has_read_time = true
  return now
end

function participant.log() end

local function begin()
  sql.script(db, "savepoint request")
  changes, in_request = sql.changes(db), true
end

participant.transactions = {
  write = begin,
  read = begin,
  has_written = function() return sql.changes(db) ~= changes end,
  commit = function()
    sql.script(db, "release request")
    in_request = false
  end,
  abort = function()
    -- INSERT OR ROLLBACK ends the whole transaction. That is a bug, so the trial is over anyway.
    if in_request and not sql.abort(db, "rollback to request; release request") then
      sql.script(db, "savepoint new")
    end
    in_request = false
  end,
}

---@param stored string
---@return string # JSON
function entry.open(stored)
  participant.open(stored, ":memory:")
  declared, db = participant.opened()
  sql.script(db, SERIALS .. "savepoint new")
  return json.encode {
    serials = db:rows "select name from temp.skald_serial",
    has_state = declared.state ~= nil,
    barrier = declared.barrier,
    place = declared.site.place,
  }
end

---@param seed string
function entry.reset(seed)
  sql.script(db, "rollback to new")
  math.randomseed(math.tointeger(seed))
end

---@param method string
---@param target string
---@param head string as the engine has it: lines, and entries that end with a NUL
---@param body string
---@return string body
---@return integer status
function entry.handle(method, target, head, body)
  return participant.handle(method, target, (head:gsub("\r?[\n%z]", "\n")), body)
end

---@param held string the kinds of job, "work" and "webhook", that are held back instead
---@return string? kind of the job, unless it is a deferred request
---@return integer? delay and the rest of what a participant's `work` returns
function entry.work(held)
  local job = jobs.first(db)
  local is_own = job and job.due_at <= environment.now() and job.method:find "^%l"
  if not (is_own and held:find(job.method)) then
    return is_own and job.method or nil, participant.work()
  end
  db:run("update skald_job set due_at = ? where id = ?", jobs.NEVER, job.id)
  return job.method, 0
end

function entry.release() db:run("update skald_job set due_at = 0 where due_at = ?", jobs.NEVER) end

---@param milliseconds string
function entry.set_time(milliseconds)
  now, has_read_time = math.tointeger(milliseconds), false
  sql.set_time(db, now)
end

---@return string? # anything, if the time has been read since it was set
function entry.has_read_time() return (has_read_time or sql.has_read_time(db)) and "yes" or nil end

---@return string # JSON
function entry.state() return json.encode(declared.state(db)) end

return entry

-- The sandbox entry for a participant in a simulation: in memory, on virtual time, and silent.
-- All that it does is inside one transaction, so that a rollback makes it new again.

local environment = require "skald.sandbox.environment"
local json = require "skald.json"
local participant = require "skald.sandbox.participant"
local sql = require "skald.sql"

local entry = setmetatable({}, { __index = participant })

---@type saga.Participant, Database
local declared, db
local now, changes, in_request = 0, 0, false

function environment.now() return now end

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
    if in_request then sql.abort(db, "rollback to request; release request") end
    in_request = false
  end,
}

---@param stored string
---@return string # JSON
function entry.open(stored)
  participant.open(stored, ":memory:")
  declared, db = participant.opened()
  sql.script(db, "savepoint new")
  return json.encode {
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

---@param milliseconds string
function entry.set_time(milliseconds) now = math.tointeger(milliseconds) end

---@return string # JSON
function entry.state() return json.encode(declared.state(db)) end

return entry

-- Opens a participant's database, and applies the entries of its `schema` that are new to it. An
-- entry that has been applied must stay as it is.

local barrier = require "skald.sandbox.barrier"
local jobs = require "skald.sandbox.jobs"
local options = require "skald.options"
local sql = require "skald.sql"

local SETTINGS = "pragma journal_mode = wal; pragma synchronous = full; pragma foreign_keys = on"
local SCHEMA = "create table if not exists skald_schema (number integer primary key, script text)"

---@param db Database
---@param declared saga.Participant
---@param path string
local function migrate(db, declared, path)
  local site = options.inside(declared.site, "schema")
  local applied = db:rows "select script from skald_schema order by number"
  for number = 1, math.max(#applied, #declared.schema) do
    local script = declared.schema[number]
    if not applied[number] then
      local ran, problem = pcall(sql.script, db, script)
      if not ran then options.refuse(site, "fails: %s", problem) end
      db:run("insert into skald_schema values (?, ?)", number, script)
    elseif applied[number].script ~= script then
      local advice = "make it a list and add the change as a new entry, or delete that file"
      options.refuse(site, "is not the one that %s was made with; %s", path, advice)
    end
  end
end

---@param declared saga.Participant
---@param path string
---@return Database
return function(declared, path)
  local db
  local opened, problem = pcall(function()
    db = sql.open(path, path == ":memory:")
    sql.script(db, SETTINGS)
  end)
  if not opened then error(("cannot open %s: %s"):format(path, problem:match "SQL: (.*)"), 0) end
  sql.script(db, "begin immediate;" .. barrier.SCHEMA .. jobs.SCHEMA .. SCHEMA)
  migrate(db, declared, path)
  sql.script(db, "commit")
  return db
end

-- What `ctx` has by the names of nodes: results, failures and signals. The engine says which
-- instance of a node a function may see (interp/engine/sight.h); this gives its value a shape.

local attempt = require "skald.attempt"
local lazy = require "saga.lazy"

local results = {}

---@param stored string|true JSON, or true for a large payload that is read from inside a loop
---@param path string "" for the run's input
---@return any
function results.decode(stored, path)
  if stored ~= true then return lazy.decode_now(stored) end
  return lazy.decode(
    attempt.fact "state" .. " " .. path,
    function() return attempt.payload(path) end
  )
end

local result_at

---@param entry saga.Entry a child of the group at `path`
---@param path string?
---@return any
local function result_under(entry, path)
  if not path or entry.node.options.detach then return nil end
  return result_at(entry, path .. "." .. entry.node.name)
end

---@param group saga.Entry
---@param path string
---@return table<string, any>
local function by_name(group, path)
  local found = {}
  for _, child in ipairs(group.children) do
    found[child.node.name] = result_under(child, path)
  end
  return found
end

local HOLDS_NAMES = { sequence = true, parallel = true, choice = true }

---A name that lies deeper than a round's own children.
---@param group saga.Entry
---@param path string
---@param name any
---@return any
local function find_nested(group, path, name)
  for _, child in ipairs(group.children) do
    if child.node.name == name then return result_under(child, path) end
    local inside = path .. "." .. child.node.name
    if HOLDS_NAMES[child.node.kind] and attempt.look(inside) then
      local found = find_nested(child, inside, name)
      if found ~= nil then return found end
    end
  end
end

---@type table<string, fun(entry: saga.Entry, path: string, reached: integer, picked: string?): any>
local COMPOSERS = { sequence = by_name, parallel = by_name }

function COMPOSERS.choice(entry, path, _, picked)
  return picked and result_under(entry.by_name[picked], path)
end

function COMPOSERS.each(entry, path, rounds)
  local body = entry.children[1]
  return lazy.list(rounds, function(index)
    local round = ("%s[%d]"):format(path, index)
    local function nested(_, name) return find_nested(body, round, name) end
    return setmetatable(by_name(body, round), { __index = nested })
  end)
end

function COMPOSERS.machine(entry, path)
  local found = {}
  for _, child in ipairs(entry.children[1].children) do
    found[child.node.name] = result_under(child, attempt.latest(path, child.node.name))
  end
  return found
end

---@param entry saga.Entry
---@param path string
---@return any
function result_at(entry, path)
  local reached, stored, picked = attempt.look(path)
  if stored then return results.decode(stored, path) end
  local compose = reached and COMPOSERS[entry.node.kind]
  return compose and compose(entry, path, reached, picked)
end

---@param entry saga.Entry
---@return any
function results.of(entry)
  local path = attempt.find(entry.index)
  return path and result_at(entry, path)
end

---@param kind string?
---@param step string?
---@param code string?
---@param message string?
---@return saga.RunFailure?
function results.as_failure(kind, step, code, message)
  return kind and { step = step, kind = kind, code = code, message = message }
end

---@param entry saga.Entry
---@return saga.RunFailure?
function results.failure_of(entry)
  local path = attempt.find(entry.index)
  return path and results.as_failure(attempt.caught(path))
end

---@param entry saga.Entry
---@return string?
function results.signal_of(entry)
  local path = entry.node.kind == "wait" and attempt.find(entry.index) or nil
  return path and attempt.signal(path)
end

---The metatable of a table that asks `read` for each name as it is needed.
---@param plan saga.Plan
---@param read fun(entry: saga.Entry): any
---@return table
function results.class(plan, read)
  local class = {}
  function class.__index(found, name)
    local entry = plan.by_name[name]
    if not entry then return nil end
    local value = read(entry)
    found[name] = value
    return value
  end
  function class.__materialize(found)
    for name in pairs(plan.by_name) do
      local _ = found[name]
    end
  end
  return class
end

return results

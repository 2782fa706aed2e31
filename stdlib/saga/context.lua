-- The `ctx` of one attempt. Each field is decoded from stored JSON when it is first read, so a
-- function sees the same data whether or not the engine has restarted, and changes nothing shared.

local attempt = require "skald.attempt"
local json = require "skald.json"
local names = require "skald.names"

local context = {}

---@class saga.Context
---@field id string
---@field key string?
---@field input any
---@field results table<string, any>
---@field failures table<string, table>
---@field failure { step: string, kind: string, code: string?, message: string? }?
---@field operator any
---@field attempt integer
---@field started_at string
---@field uuid fun(ctx: saga.Context, label: string): string
---@field log fun(ctx: saga.Context, ...: any)

---A group's result is its children's, by name.
---@param entry saga.Entry
---@return any
function context.result_of(entry)
  local reached, stored = attempt.result(entry.index)
  if stored then return (json.decode(stored)) end
  if not reached or not entry.children[1] then return nil end
  local results = {}
  for _, child in ipairs(entry.children) do
    results[child.node.name] = context.result_of(child)
  end
  return results
end

---@param ... any
---@return string
function context.log_line(...)
  local parts = table.pack(...)
  for i = 1, parts.n do
    local written, encoded = false, nil
    if type(parts[i]) == "table" then
      written, encoded = pcall(json.encode, parts[i])
    end
    parts[i] = written and encoded or tostring(parts[i])
  end
  return table.concat(parts, " ")
end

---@param plan saga.Plan
---@return table # the metatable of ctx.results
local function results_class(plan)
  local class = {}
  function class.__index(results, name)
    local entry = plan.by_name[name]
    if not entry then return nil end
    local result = context.result_of(entry)
    results[name] = result
    return result
  end
  function class.__materialize(results)
    for name in pairs(plan.by_name) do
      local _ = results[name]
    end
  end
  return class
end

---@param ctx any
---@param method string
local function check_colon(ctx, method)
  if type(ctx) ~= "table" then
    error(("call it with a colon, as in ctx:%s(...)"):format(method), 0)
  end
end

---@param ctx saga.Context
---@param label string?
---@return string
local function uuid(ctx, label)
  check_colon(ctx, "uuid")
  return attempt.uuid(label or "")
end

---@param ctx saga.Context
---@param ... any
local function log(ctx, ...)
  check_colon(ctx, "log")
  attempt.log(context.log_line(...))
end

---@param plan saga.Plan
---@return fun(): saga.Context
function context.maker(plan)
  local Results = results_class(plan)

  ---@type table<string, fun(name: string): any>
  local FIELDS = {
    id = attempt.fact,
    key = attempt.fact,
    attempt = attempt.fact,
    started_at = attempt.fact,
    input = function() return (json.decode(attempt.fact "input")) end,
    results = function() return setmetatable({}, Results) end,
    operator = function() return (json.decode(attempt.fact "operator" or "")) end,
    failures = function() return {} end,
    failure = function()
      local step, kind, code, message = attempt.run_failure()
      return kind and { step = step, kind = kind, code = code, message = message }
    end,
    uuid = function() return uuid end,
    log = function() return log end,
  }

  local Context = {}
  function Context.__index(ctx, name)
    local read = FIELDS[name]
    if not read then
      error(("ctx.%s does not exist%s"):format(name, names.hint(name, FIELDS)), 2)
    end
    local value = read(name)
    ctx[name] = value
    return value
  end
  function Context.__materialize()
    error("ctx is not data; use one of its fields, such as ctx.input", 0)
  end

  return function() return setmetatable({}, Context) end
end

return context

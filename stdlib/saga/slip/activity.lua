-- The activities of a routing slip, local or remote, as steps; and what their results mean.

local saga = require "saga"

local activity = {}

---@class saga.slip.Outcome
---@field log any without one, the activity is not compensated
---@field variables table?
---@field revise any[]?
---@field terminate boolean?

local OUTCOME_FIELDS = { log = true, variables = true, revise = true, terminate = true }

-- A local activity's outcome is stored under this name, to tell it from a result that came by a
-- callback, a probe or an operator's skip. Such a result is the activity's log.
local RETURNED = "slip.outcome"

---@type table<saga.Node, "local"|"remote">
local kinds = setmetatable({}, { __mode = "k" })

---@param value any
---@return any # nil for null
function activity.present(value)
  if value ~= saga.null then return value end
end

---@param value any
---@return boolean
function activity.is_record(value) return type(value) == "table" and #value == 0 end

---@param value any
---@return boolean
function activity.is_activity(value) return kinds[value] ~= nil end

---@param kind "local"|"remote"
---@param result any
---@return saga.slip.Outcome
local function read(kind, result)
  local given = result
  if kind == "local" then
    given = type(result) == "table" and result[RETURNED] or { log = result }
  end
  local outcome = {}
  for field in pairs(activity.is_record(given) and OUTCOME_FIELDS or {}) do
    outcome[field] = activity.present(given[field])
  end
  return outcome
end

---@param node saga.Node
---@param result any its step's
---@return saga.slip.Outcome
function activity.outcome(node, result) return read(kinds[node], result) end

---Whether a step that is being compensated has anything to take back. With no result, it may have.
---@param node saga.Node
---@param result any
---@return boolean
function activity.is_owed(node, result)
  return result == nil or activity.outcome(node, result).log ~= nil
end

---@param name string
---@param outcome saga.slip.Outcome
---@return saga.slip.Outcome
function activity.check(name, outcome)
  local revise, problem = outcome.revise, nil
  if outcome.variables ~= nil and not activity.is_record(outcome.variables) then
    problem = "`variables` that are not an object"
  elseif revise ~= nil and (type(revise) ~= "table" or #revise == 0 and next(revise) ~= nil) then
    problem = "a `revise` that is not a list"
  elseif outcome.terminate ~= nil and type(outcome.terminate) ~= "boolean" then
    problem = "a `terminate` that is not a boolean"
  end
  if problem then error(("activity '%s' returned %s"):format(name, problem), 0) end
  return outcome
end

---A misspelt `log` would quietly mean "never compensate".
---@param name string
---@param outcome any
---@return table
local function wrap_returned(name, outcome)
  local wanted = "nothing, or a table with log, variables, revise or terminate"
  if outcome ~= nil and type(outcome) ~= "table" then
    error(("activity '%s' must return %s"):format(name, wanted), 0)
  end
  for field in pairs(outcome or {}) do
    if not OUTCOME_FIELDS[field] then
      error(("activity '%s' must return %s, not '%s'"):format(name, wanted, field), 0)
    end
  end
  return { [RETURNED] = outcome or {} }
end

---@param name string
---@param given table
---@return fun(ctx: saga.Context, arguments: table): any execute
---@return fun(ctx: saga.Context, log: any, arguments: table)? compensate
local function functions_of(name, given)
  local service, wanted = given.service, given.service and "string" or "function"
  for _, option in ipairs { "execute", given.compensate and "compensate" } do
    if type(given[option]) ~= wanted then
      local what = service and "a path, since it has a service"
        or "a function, or a service and a path"
      error(("activity '%s' needs as its `%s` %s"):format(name, option, what), 0)
    end
  end
  if not service then
    return function(ctx, arguments) return wrap_returned(name, given.execute(ctx, arguments)) end,
      given.compensate
  end
  local function execute(ctx, arguments)
    return service:post(given.execute, { slip = ctx.id, activity = name, arguments = arguments })
      or {}
  end
  local function compensate(ctx, log, arguments)
    service:post(given.compensate, {
      slip = ctx.id,
      activity = name,
      arguments = arguments,
      log = log == nil and saga.null or log,
    })
  end
  return execute, given.compensate and compensate
end

---@param name string
---@return fun(options: table): saga.Node
function activity.declare(name)
  local declare_step = saga.step(name)
  return function(given)
    local execute, compensate = functions_of(name, given)
    local step, node = {}, nil
    for key, value in pairs(given) do
      step[key] = value
    end
    if given.action or given.detach then
      error(("activity '%s' cannot have `action` or `detach`"):format(name), 0)
    end
    step.execute, step.service = nil, nil
    step.action = function(ctx) return execute(ctx, ctx.argument.arguments) end
    step.compensate = compensate
      and function(ctx, result)
        if not activity.is_owed(node, result) then return end
        compensate(ctx, activity.outcome(node, result).log, ctx.argument.arguments)
      end
    node = declare_step(step)
    kinds[node] = given.service and "remote" or "local"
    return node
  end
end

return activity

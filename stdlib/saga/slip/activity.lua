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
-- callback or an operator's skip. Such a result is the activity's log.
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

---Only an activity that has itself returned no log is known to have nothing to take back.
---@param kind "local"|"remote"
---@param result any
---@return boolean
local function is_owed(kind, result)
  local has_returned = result ~= nil
    and (kind == "remote" or type(result) == "table" and result[RETURNED])
  return not has_returned or read(kind, result).log ~= nil
end

---@param node saga.Node
---@param result any its step's
---@return boolean
function activity.is_owed(node, result) return is_owed(kinds[node], result) end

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

---@param base table
---@param changes table?
---@param keeps_base boolean? where a change is null
---@return table
function activity.overlaid(base, changes, keeps_base)
  local merged = {}
  for name, value in pairs(base) do
    merged[name] = value
  end
  for name, value in pairs(activity.present(changes) or {}) do
    if value ~= saga.null then
      merged[name] = value
    elseif not keeps_base then
      merged[name] = nil
    end
  end
  return merged
end

---@param ctx saga.Context
---@return table
function activity.arguments(ctx)
  local leg = ctx.argument
  if type(leg) ~= "table" or not leg.variables then
    error("an activity can only be part of a slip", 0)
  end
  return activity.overlaid(leg.variables, leg.arguments, true)
end

---@param name string
---@param given table
---@return fun(ctx: saga.Context, arguments: table): any execute
---@return fun(ctx: saga.Context, log: any, arguments: table)? compensate
local function remote_functions(name, given)
  local function execute(ctx, arguments)
    return given.service:post(
      given.execute,
      { slip = ctx.id, activity = name, arguments = arguments }
    ) or {}
  end
  local function compensate(ctx, log, arguments)
    local body = {
      slip = ctx.id,
      activity = name,
      arguments = arguments,
      log = log == nil and saga.null or log,
    }
    given.service:post(given.compensate, body)
  end
  return execute, given.compensate and compensate
end

---@param given table
---@return string? problem
local function check_options(given)
  if given.action or given.detach then return "cannot have `action` or `detach`" end
  if given.service ~= nil and not (type(given.service) == "table" and given.service.post) then
    return 'needs as its `service` one from saga.service "name"'
  end
  for _, option in ipairs { "execute", given.compensate and "compensate" } do
    local value = given[option]
    if given.service and not (type(value) == "string" and value:find "^/") then
      return ("needs as its `%s` a path that starts with '/', since it has a service"):format(
        option
      )
    elseif not given.service and type(value) ~= "function" then
      return ("needs as its `%s` a function, or a service and a path"):format(option)
    end
  end
end

---@param name string
---@param given table
---@return table # a step's options
local function as_step(name, given)
  local kind, execute, compensate =
    given.service and "remote" or "local", given.execute, given.compensate
  if given.service then
    execute, compensate = remote_functions(name, given)
  end
  local function stored(outcome) return given.service and outcome or wrap_returned(name, outcome) end
  local step = activity.overlaid(given, { execute = saga.null, service = saga.null })
  function step.action(ctx) return stored(execute(ctx, activity.arguments(ctx))) end
  step.compensate = compensate
    and function(ctx, result)
      if not is_owed(kind, result) then
        return ctx:log "it left no log, so nothing is taken back"
      end
      compensate(ctx, read(kind, result).log, activity.arguments(ctx))
    end
  if type(given.confirm) == "function" then
    function step.confirm(ctx, result)
      given.confirm(ctx, read(kind, result).log, activity.arguments(ctx))
    end
  end
  if type(given.probe) == "function" then
    function step.probe(ctx)
      local outcome = activity.present(given.probe(ctx, activity.arguments(ctx)))
      return outcome and stored(outcome)
    end
  end
  return step
end

---The file and line from which the caller was called, as an error begins. They must be taken while
---the name is given, since the call with the options may be a tail call.
---@return string
function activity.caller() return (select(2, pcall(error, "", 4))) end

---@param name string
---@return fun(options: table): saga.Node
function activity.declare(name)
  local declare_step, place = saga.step(name), activity.caller()
  return function(given)
    local problem = type(given) ~= "table" and "needs a table of options" or check_options(given)
    if problem then error(("%sactivity '%s' %s"):format(place, name, problem), 0) end
    local node = declare_step(as_step(name, given))
    kinds[node] = given.service and "remote" or "local"
    return node
  end
end

return activity

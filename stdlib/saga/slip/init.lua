-- Routing slips: sagas whose steps are listed in their input. docs/slips.md explains them.
--
-- A slip is one machine, and each activity is a step of it. This library uses only what any script
-- can. Stored runs depend on the machine's name and on the fields of saga.slip.Leg.

local activity = require "saga.slip.activity"
local events = require "saga.slip.events"
local saga = require "saga"

---@class saga.slip
---@overload fun(name: string): fun(options: table): saga.Node
local slip = { activity = activity.declare, REST = "..." }

---@alias saga.slip.Entry { name: string, arguments: table? }

---Where a slip stands at one activity: the argument of the machine's visit.
---@class saga.slip.Leg
---@field arguments table the activity's, filled in from the variables
---@field variables table
---@field inserted saga.slip.Entry[] what revisions have put before the rest of the input's itinerary
---@field position integer where that rest begins

---@param base table
---@param changes table?
---@param keeps_base boolean? where a change is null
---@return table
local function overlaid(base, changes, keeps_base)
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

---@param entry any
---@param by_name table<string, saga.Node>
---@return string? problem
local function check_entry(entry, by_name)
  if type(entry) ~= "table" or type(entry.name) ~= "string" then
    return "must be an object with an activity's name"
  end
  if not by_name[entry.name] then
    return ("names '%s', which is not an activity"):format(entry.name:sub(1, 128))
  end
  for field, value in pairs(entry) do
    if field ~= "name" and field ~= "arguments" then
      return ("has the unknown field '%s'"):format(tostring(field):sub(1, 128))
    end
    if field == "arguments" and not activity.is_record(activity.present(value) or {}) then
      return "must have an object as its arguments"
    end
  end
end

---@param leg saga.slip.Leg
---@param revision any[]
---@param rest saga.slip.Entry[] the input's itinerary
---@param by_name table<string, saga.Node>
local function revise(leg, revision, rest, by_name)
  local inserted, keeps_rest = {}, false
  for i, entry in ipairs(revision) do
    if entry == slip.REST then
      table.move(leg.inserted, 1, #leg.inserted, #inserted + 1, inserted)
      keeps_rest = i == #revision
      if not keeps_rest then table.move(rest, leg.position, #rest, #inserted + 1, inserted) end
    else
      local problem = check_entry(entry, by_name)
      if problem then error(("entry %d of the revised itinerary %s"):format(i, problem), 0) end
      inserted[#inserted + 1] = entry
    end
  end
  leg.inserted, leg.position = inserted, keeps_rest and leg.position or #rest + 1
end

---@param by_name table<string, saga.Node>
---@return fun(ctx: saga.Context, last: string?): string?, table
local function router(by_name)
  return function(ctx, last)
    local itinerary = ctx.input.itinerary
    local leg = ctx.argument
      or { variables = overlaid({}, ctx.input.variables), inserted = {}, position = 1 }
    local outcome = last
        and activity.check(last, activity.outcome(by_name[last], ctx.results[last]))
      or {}
    leg.variables = overlaid(leg.variables, outcome.variables)
    if outcome.terminate then return nil, { variables = leg.variables, terminated = true } end
    if outcome.revise then revise(leg, outcome.revise, itinerary, by_name) end

    local entry = table.remove(leg.inserted, 1)
    if not entry then
      entry, leg.position = itinerary[leg.position], leg.position + 1
    end
    if not entry then return nil, { variables = leg.variables, terminated = false } end
    leg.arguments = overlaid(leg.variables, entry.arguments, true)
    return entry.name, leg
  end
end

---@param name string
---@return fun(options: table): saga.Node
local function declare(name)
  local declare_saga, declare_machine = saga(name), saga.machine "itinerary"
  return function(given)
    local own, machine, by_name = {}, {}, {}
    for key, value in pairs(given) do
      if math.type(key) == "integer" then
        if not activity.is_activity(value) then
          error(
            ("slip '%s' has something as entry %d that is no slip.activity"):format(name, key),
            0
          )
        end
        machine[key], by_name[value.name] = value, value
      elseif key == "input" or key == "output" or key == "listeners" then
        error(("slip '%s' cannot have `%s`, since the library supplies it"):format(name, key), 0)
      elseif key ~= "subscribers" then
        own[key] = value
      end
    end
    if not next(by_name) then error(("slip '%s' has no activities"):format(name), 0) end
    machine.next = router(by_name)
    own[1] = declare_machine(machine)
    own.input = {
      itinerary = { function(entry) return check_entry(entry, by_name) end },
      variables = "object?",
    }
    own.output = function(ctx) return ctx.results.itinerary end
    own.listeners = given.subscribers and events.listeners(given.subscribers, by_name)
    return declare_saga(own)
  end
end

return setmetatable(slip, { __call = function(_, name) return declare(name) end })

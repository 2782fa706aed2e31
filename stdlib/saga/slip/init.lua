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
---@field arguments table? those of the activity's entry
---@field variables table
---@field inserted saga.slip.Entry[] what revisions have put before the rest of the input's itinerary
---@field position integer where that rest begins

---@param entry any
---@param by_name table<string, saga.Node>
---@return string? problem
local function check_entry(entry, by_name)
  if type(entry) ~= "table" or type(entry.name) ~= "string" then
    return "must be an object with an activity's name"
  end
  if not by_name[entry.name] then
    local known = {}
    for name in pairs(by_name) do
      known[#known + 1] = name
    end
    table.sort(known)
    return ("names '%s', which is none of the activities: %s"):format(
      entry.name:sub(1, 128),
      table.concat(known, ", ")
    )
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
      or { variables = activity.overlaid({}, ctx.input.variables), inserted = {}, position = 1 }
    local outcome = last
        and activity.check(last, activity.outcome(by_name[last], ctx.results[last]))
      or {}
    leg.variables = activity.overlaid(leg.variables, outcome.variables)
    if outcome.terminate then return nil, { variables = leg.variables, terminated = true } end
    if outcome.revise then revise(leg, outcome.revise, itinerary, by_name) end

    local entry = table.remove(leg.inserted, 1)
    if not entry then
      entry, leg.position = itinerary[leg.position], leg.position + 1
    end
    if not entry then return nil, { variables = leg.variables, terminated = false } end
    leg.arguments = entry.arguments
    return entry.name, leg
  end
end

local SUPPLIED = { input = true, output = true, listeners = true }

---@param given table
---@return string? problem
local function check_options(given)
  if type(given) ~= "table" or given[1] == nil then return "has no activities" end
  for key, value in pairs(given) do
    if SUPPLIED[key] then return ("cannot have `%s`, since the library supplies it"):format(key) end
    if math.type(key) == "integer" and not activity.is_activity(value) then
      return ("has something as entry %d that is no slip.activity"):format(key)
    end
  end
  return given.subscribers and events.check(given.subscribers)
end

---@param _ saga.slip
---@param name string
---@return fun(options: table): saga.Node
local function declare(_, name)
  local declare_saga, declare_machine, place =
    saga(name), saga.machine "itinerary", activity.caller()
  return function(given)
    local problem = check_options(given)
    if problem then error(("%sslip '%s' %s"):format(place, name, problem), 0) end
    local own, machine, by_name = {}, {}, {}
    for key, value in pairs(given) do
      if math.type(key) == "integer" then
        machine[key], by_name[value.name] = value, value
      elseif key ~= "subscribers" then
        own[key] = value
      end
    end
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

return setmetatable(slip, { __call = declare })

-- Finds the holes in a machine's rollback, for `skald check`.

local find_typos = require "saga.seata.typos"
local names = require "skald.names"
local states = require "saga.seata.states"

---@param machine seata.Machine
---@param from { to: string }[]
---@return table<string, seata.State> # all that those routes can lead to
local function reachable(machine, from)
  local found, routes = {}, table.move(from, 1, #from, 1, {})
  for _, route in ipairs(routes) do
    if not found[route.to] then
      found[route.to] = machine.states[route.to]
      local further = states.routes(found[route.to])
      table.move(further, 1, #further, #routes + 1, routes)
    end
  end
  return found
end

---@param machine seata.Machine
---@return table<string, boolean> # the states from which a trigger can be reached, and the triggers
local function leading_to_triggers(machine)
  local leads, has_grown = {}, true
  while has_grown do
    has_grown = false
    for i = #machine.order, 1, -1 do
      local state = machine.order[i]
      local does = state.type == "CompensationTrigger"
      for _, route in ipairs(states.routes(state)) do
        does = does or leads[route.to]
      end
      has_grown, leads[state.name] = has_grown or does and not leads[state.name], does
    end
  end
  return leads
end

local DECIDES = { Choice = true, CompensationTrigger = true, Fail = true }

---@param machine seata.Machine
---@param name string?
---@return boolean # whether it goes from there to the end with nothing to stop it
local function flows_to_success(machine, name)
  for _ in ipairs(machine.order) do
    if not name then return true end
    if DECIDES[machine.states[name].type] then return false end
    name = machine.states[name].next
  end
  return not name
end

---@param state seata.State
---@return boolean # whether it can fail without throwing
local function can_fail_quietly(state)
  for _, rule in ipairs(not state.is_async and state.rules or {}) do
    if rule.holds and rule.status ~= "SU" then return true end
  end
  return state.child ~= nil
end

---@alias seata.Warn fun(about: seata.State|seata.Machine, format: string, ...: any)

---@param machine seata.Machine
---@param state seata.State
---@param warn seata.Warn
local function check_failures(machine, state, warn)
  if can_fail_quietly(state) and flows_to_success(machine, state.next) then
    warn(state, "can fail without throwing, and then flows on to success; follow it with a Choice")
  end
  for _, catch in ipairs(state.catches) do
    if flows_to_success(machine, catch.to) then
      warn(state, "has a Catch that leads to '%s', and so a failure flows on to success", catch.to)
    end
  end
end

---@param machine seata.Machine
---@param state seata.State
---@param leads table<string, boolean>
---@param warn seata.Warn
local function check_compensation(machine, state, leads, warn)
  local name = state.compensation
  if name and not machine.states[name] then
    local all = {}
    for _, other in ipairs(machine.unreached) do
      all[other.name] = true
    end
    warn(
      state,
      "has the CompensateState '%s', which does not exist%s",
      name,
      names.suggestion(name, all) or ""
    )
  elseif name and not leads[state.name] then
    warn(state, "has the compensation '%s', which no Catch or trigger ever starts", name)
  elseif name and state.is_async then
    warn(state, "is asynchronous, so its compensation can arrive before it")
  elseif state.is_update and not name and not state.child then
    warn(state, "is an update with no compensation, so once it has run nothing can be rolled back")
  end
end

---@param state seata.State
---@param leads table<string, boolean>
---@param warn seata.Warn
local function check_catches(state, leads, warn)
  if state.is_async or not (state.service or state.script) then return end
  for _, catch in ipairs(state.catches) do
    if leads[catch.to] then return end
  end
  warn(state, "has no Catch that leads to a trigger, so if it throws, no compensation starts")
end

---@param machine seata.Machine
---@param machines table<string, seata.Machine>
---@return { file: string, line: integer, message: string }[]
return function(machine, machines)
  local warnings, leads, compensable, past_triggers = {}, leading_to_triggers(machine), {}, {}
  local function warn(state, format, ...)
    local place = state.site.place
    warnings[#warnings + 1] = {
      file = place.file,
      line = place.line,
      message = state.site.label .. " " .. format:format(...),
    }
  end
  local forward = reachable(machine, { { to = machine.start } })
  for _, state in ipairs(machine.order) do
    local is_forward = forward[state.name] ~= nil
    compensable[#compensable + 1] = is_forward
        and state.compensation
        and leads[state.name]
        and { to = state.name }
      or nil
    past_triggers[#past_triggers + 1] = state.type == "CompensationTrigger" and { to = state.name }
      or nil
  end
  local owing, settled = reachable(machine, compensable), reachable(machine, past_triggers)
  for _, state in ipairs(machine.order) do
    if forward[state.name] and (leads[state.name] or not settled[state.name]) then
      check_compensation(machine, state, leads, warn)
      check_failures(machine, state, warn)
      if owing[state.name] then check_catches(state, leads, warn) end
    elseif forward[state.name] and state.compensation then
      warn(state, "comes after a trigger, so the run is compensated whatever becomes of it")
    end
    if state.child and not machines[state.child] then
      warn(state, "calls the machine '%s', which is not in its folder", state.child)
    end
  end
  find_typos(machine, warn)
  return warnings
end

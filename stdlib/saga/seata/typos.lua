-- Finds what Seata passes over in silence, though its writer cannot have meant that, for `skald check`.

local names = require "skald.names"
local options = require "skald.options"
local states = require "saga.seata.states"

local KEYS = {}
for key in
  ([[Next Default Choices Catch CompensateState IsForUpdate IsAsync Input Output Status Retry Loop
  ParameterTypes ErrorCode Message]]):gmatch "%S+"
do
  KEYS[key] = true
end

-- These are near enough to be taken for misspellings. The newer designer writes the first.
local HARMLESS = { catch = true, IsPersist = true, IsForCompensation = true }

---@param state seata.State
---@param warn seata.Warn
local function check_keys(state, warn)
  for _, key in ipairs(names.sorted(state.written)) do
    local hint = not (KEYS[key] or HARMLESS[key]) and names.suggestion(key, KEYS)
    if hint then warn(state, "has the key '%s', which means nothing%s", key, hint) end
  end
end

---@param state seata.State
---@param warn seata.Warn
local function check_values(state, warn)
  local written = state.written
  for _, flag in ipairs { "IsForUpdate", "IsAsync" } do
    if type(written[flag]) == "string" then
      warn(state, "has %s as a string, which counts as false", flag)
    end
  end
  local collection = state.loop and written.Loop.Collection
  if type(collection) == "string" and not collection:find "^%$" then
    warn(state, "has a Collection with no '$.' before it, so it runs only once")
  end
  for _, class in ipairs(states.classes(state)) do
    if not class:find(".", 1, true) then
      warn(state, "names the exception '%s' without its package", class)
    end
  end
end

---A module may list services that its machine does not call, but a near miss leaves calls unsigned.
---@param state seata.State
---@param listed table<string, any> by name: those that no task calls
---@param warn seata.Warn
local function check_service(state, listed, warn)
  local nearest = names.nearest(state.service, listed)
  if nearest then
    warn(state, "calls '%s', but its module has options only for '%s'", state.service, nearest)
  end
end

---@param machine seata.Machine
---@param warn seata.Warn
return function(machine, warn)
  for _, oddity in ipairs(machine.oddities) do
    warn(machine, "%s", oddity)
  end
  local services = machine.extras.services or {}
  local uncalled = options.merge(services)
  for _, state in ipairs(machine.order) do
    uncalled[state.service or ""] = nil
  end
  for _, state in ipairs(machine.order) do
    if state.service and not services[state.service] then check_service(state, uncalled, warn) end
    check_keys(state, warn)
    check_values(state, warn)
  end
end

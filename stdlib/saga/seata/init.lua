-- Makes a saga of a Seata state machine and the machines that it calls. docs/seata.md explains it.
--
-- The saga is one steered machine, with a step for each ServiceTask. saga.seata.steer decides its course.

local family_module = require "saga.seata.family"
local find_holes = require "saga.seata.holes"
local options = require "skald.options"
local saga = require "saga"
local states = require "saga.seata.states"
local steer = require "saga.seata.steer"
local url = require "skald.url"

local seata = {}

local RAW = { raw = true }
local MAX_NAME_BYTES = 110 -- which leaves room to tell two apart

---@param machine seata.Machine
---@param state seata.State
---@return fun(ctx: saga.Context): any
local function caller(machine, state)
  local settings =
    options.merge({ classify = machine.classify }, (machine.extras.services or {})[state.service])
  local declared, service = pcall(saga.service, state.service, settings)
  if not declared then options.refuse(state.site, "cannot be called: %s", service) end
  local path = "/" .. url.escape(state.method)
  local function call(ctx) return (service:post(path, ctx.argument_json, RAW)) end
  if not state.is_async then return call end
  return function(ctx)
    local succeeded, failure = pcall(call, ctx)
    if not succeeded then ctx:log("an asynchronous call has failed:", tostring(failure)) end
  end
end

---Checks each state's compensation, and sets `is_undone_in_place`.
---@param machine seata.Machine
local function link_compensations(machine)
  for _, state in ipairs(machine.order) do
    local compensation = machine.states[state.compensation]
    if compensation then
      local undoes_child = compensation.type == "CompensateSubMachine" and state.child
      if not (compensation.service or compensation.child or undoes_child) then
        local problem = "cannot be compensated by '%s', which is a %s"
        options.refuse(state.site, problem, compensation.name, compensation.type)
      end
      state.is_undone_in_place = state.service
        and compensation.service
        and not (state.is_async or compensation.is_async)
    end
  end
end

---@param machine seata.Machine
---@return table<string, boolean> # the states that are only ever sent as their steps' compensators
local function compensators_of(machine)
  local found, is_visited = {}, { [machine.start] = true }
  for _, state in ipairs(machine.order) do
    local compensation = machine.states[state.compensation]
    if compensation then
      found[compensation.name] = true
      is_visited[compensation.name] = is_visited[compensation.name] or not state.is_undone_in_place
    end
    for _, route in ipairs(states.routes(state)) do
      is_visited[route.to] = true
    end
  end
  for name in pairs(found) do
    found[name] = not is_visited[name]
  end
  return found
end

---@param wanted string
---@param taken table<string, boolean>
---@return string
local function free_name(wanted, taken)
  local name = wanted:gsub("[.%[%]/%c]", "_")
  if #name > MAX_NAME_BYTES then name = name:sub(utf8.offset(name, 0, #name - MAX_NAME_BYTES)) end
  while taken[name] or name == "" do
    name = name .. "_"
  end
  taken[name] = true
  return name
end

---@param machine seata.Machine
---@param prefix string
---@param taken table<string, boolean>
---@param steps saga.Node[] to add to
local function add_steps(machine, prefix, taken, steps)
  local is_compensator = compensators_of(machine)
  for _, state in ipairs(machine.order) do
    if state.service and not is_compensator[state.name] then
      state.node = free_name(prefix .. state.name, taken)
      machine.by_node[state.node] = state.name
      steps[#steps + 1] = saga.step(state.node) {
        at = state.site.place,
        action = caller(machine, state),
        compensate = state.is_undone_in_place
            and caller(machine, machine.states[state.compensation])
          or nil,
        detach = state.is_async,
        timeout = machine.extras.timeout,
        callback_timeout = machine.extras.callback_timeout,
      }
    end
  end
end

---@param machine seata.Machine
---@return table[]
local function outline_of(machine)
  local outline = {}
  for i, state in ipairs(machine.order) do
    local words = {
      state.service and state.service .. "." .. state.method or state.type,
      state.child or state.error_code,
    }
    words[#words + 1] = state.loop and "loop"
    words[#words + 1] = state.is_async and "async" or nil
    local routes = states.routes(state)
    routes[#routes + 1] = machine.states[state.compensation]
      and { to = state.compensation, label = "compensation" }
    outline[i] = { name = state.name, about = table.concat(words, ", "), routes = routes }
  end
  return outline
end

---The engine itself looks after the tasks whose compensations are their steps' compensators.
---@param family seata.Machine[]
---@return string[]
local function owing_states(family)
  local list = {}
  for _, machine in ipairs(family) do
    for _, state in ipairs(machine.order) do
      local what = state.child and "sub-machine state"
        or machine.states[state.compensation]
          and not state.is_undone_in_place
          and "compensation of"
      list[#list + 1] = what and ("the %s '%s' in '%s'"):format(what, state.name, machine.name)
        or nil
    end
  end
  return list
end

-- A machine's own Retry rules are the only ones.
local NO_RETRIES = { timeout = 0, error = 0, unavailable = 0, conflict = 0 }

---@param folder seata.Folder
---@param text string the main file's
---@return saga.Node
function seata.load(folder, text)
  local family, machines, flow, taken = family_module.read(folder, text), {}, {}, { flow = true }
  local main = family[1]
  for _, machine in ipairs(family) do
    machines[machine.name] = machine
    link_compensations(machine)
    add_steps(machine, machine == main and "" or machine.name .. ":", taken, flow)
  end
  flow.at, flow.steer, flow.outline = main.site.place, steer(machines, main), outline_of(main)
  flow.remembers = owing_states(family)
  local declaration = {
    at = main.site.place,
    input = "object",
    defaults = { retries = NO_RETRIES, compensation = { retries = NO_RETRIES } },
    warnings = find_holes(main, machines),
    saga.machine "flow"(flow),
  }
  for _, name in ipairs(family_module.OF_THE_SAGA) do
    declaration[name] = main.extras[name] or declaration[name]
  end
  local is_named, declare = pcall(saga, main.name)
  if not is_named then
    options.refuse(options.inside(main.site, "Name"), "is refused: %s", declare)
  end
  return declare(declaration)
end

return seata

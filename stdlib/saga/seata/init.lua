-- Makes a saga of a Seata state machine and the machines that it calls. docs/seata.md explains it.
--
-- The saga is one steered machine, with a step for each ServiceTask. saga.seata.steer decides its course.

local exceptions = require "saga.seata.exceptions"
local find_holes = require "saga.seata.holes"
local machine_module = require "saga.seata.machine"
local names = require "skald.names"
local options = require "skald.options"
local saga = require "saga"
local scripts = require "saga.seata.scripts"
local states = require "saga.seata.states"
local steer = require "saga.seata.steer"
local url = require "skald.url"

local seata = {}

local RAW = { raw = true }
local MAX_NAME_BYTES = 110 -- which leaves room to tell two apart

---@class seata.Folder
---@field main string a file
---@field machines fun(): string[] the files that may hold one
---@field read fun(file: string): string?
---@field keep fun(file: string, text: string) as a part of the version
---@field require fun(name: string): any
---@field globals table

---@param folder seata.Folder
---@param name string
---@return string? file
---@return string? text
local function find_file(folder, name)
  local quoted = saga.json.encode(name)
  for _, file in ipairs(folder.machines()) do
    local text = folder.read(file)
    if text and text:find(quoted, 1, true) and machine_module.name_in(file, text) == name then
      return file, text
    end
  end
end

---@type Checker
local function as_given(value) return value end

local OF_THE_SAGA =
  { "input", "deadline", "lock", "listeners", "examples", "canned", "invariant", "compare" }

local EXTRAS = {
  scripts = options.map_of(options.fn),
  timeout = as_given,
  callback_timeout = as_given,
  services = options.map_of(options.table),
}
for _, name in ipairs(OF_THE_SAGA) do
  EXTRAS[name] = as_given
end

---What the machine's own module has, which its JSON cannot say.
---@param folder seata.Folder
---@param machine seata.Machine
---@return table
local function read_extras(folder, machine)
  local stem = machine.name:gsub("[^%w_\128-\255-]", "_")
  local file = ("lib/seata/%s.lua"):format(stem)
  local site = { label = "the module", place = { file = file, line = 1 } }
  local extras = folder.read(file)
      and options.record(EXTRAS)(folder.require("seata." .. stem), site)
    or {}
  local replacements, known = extras.scripts or {}, {}
  for _, state in ipairs(machine.order) do
    if state.type == "ScriptTask" then
      known[state.name] = true
      scripts.attach(state, replacements[state.name], folder.globals, file)
    end
  end
  for _, name in ipairs(names.sorted(replacements)) do
    if not known[name] then
      options.refuse(
        options.inside(site, "scripts"),
        "names no ScriptTask '%s'%s",
        name,
        names.hint(name, known)
      )
    end
  end
  return extras
end

---@param folder seata.Folder
---@param text string the main file's
---@return seata.Machine[] # the main one first, each with its `extras`
local function read_family(folder, text)
  folder.keep(folder.main, text)
  local family = { machine_module.read(folder.main, text) }
  local is_sought = { [family[1].name] = true }
  for _, machine in ipairs(family) do
    machine.extras = read_extras(folder, machine)
    machine.classify = exceptions.classifier(machine.classes)
    for _, state in ipairs(machine.order) do
      if state.child and not is_sought[state.child] then
        is_sought[state.child] = true
        local file, child_text = find_file(folder, state.child)
        if file then folder.keep(file, child_text) end
        family[#family + 1] = file and machine_module.read(file, child_text)
      end
    end
  end
  return family
end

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

---@param machine seata.Machine
---@return table<string, boolean> # the states that are only ever sent as their steps' compensators
local function compensators_of(machine)
  local found, is_visited = {}, { [machine.start] = true }
  for _, state in ipairs(machine.order) do
    local compensation = machine.states[state.compensation]
    if
      compensation
      and not (
        compensation.service
        or compensation.child
        or compensation.type == "CompensateSubMachine" and state.child
      )
    then
      options.refuse(
        state.site,
        "cannot be compensated by '%s', which is a %s",
        compensation.name,
        compensation.type
      )
    end
    if compensation then
      state.is_undone_in_place = state.service
        and compensation.service
        and not (state.is_async or compensation.is_async)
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
  local family, machines, flow, taken = read_family(folder, text), {}, {}, { flow = true }
  local main = family[1]
  for _, machine in ipairs(family) do
    machines[machine.name] = machine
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
  for _, name in ipairs(OF_THE_SAGA) do
    declaration[name] = main.extras[name] or declaration[name]
  end
  local is_named, declare = pcall(saga, main.name)
  if not is_named then
    options.refuse(options.inside(main.site, "Name"), "is refused: %s", declare)
  end
  return declare(declaration)
end

return seata

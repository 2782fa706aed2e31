-- Finds and reads the files that make up one saga: a Seata machine, the machines that it calls, and
-- the Lua module of each. Every file that it uses becomes a part of the version.

local exceptions = require "saga.seata.exceptions"
local json = require "skald.json"
local machine_module = require "saga.seata.machine"
local names = require "skald.names"
local options = require "skald.options"
local scripts = require "saga.seata.scripts"

local family = {}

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
  local quoted = json.encode(name)
  for _, file in ipairs(folder.machines()) do
    local text = folder.read(file)
    if text and text:find(quoted, 1, true) and machine_module.name_in(file, text) == name then
      return file, text
    end
  end
end

---The options in a module that go to the saga as they are.
family.OF_THE_SAGA =
  { "input", "deadline", "lock", "listeners", "examples", "canned", "invariant", "compare" }

local EXTRAS = {
  scripts = options.map_of(options.fn),
  timeout = options.any,
  callback_timeout = options.any,
  services = options.map_of(options.table),
}
for _, name in ipairs(family.OF_THE_SAGA) do
  EXTRAS[name] = options.any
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
function family.read(folder, text)
  folder.keep(folder.main, text)
  local machines = { machine_module.read(folder.main, text) }
  local is_sought = { [machines[1].name] = true }
  for _, machine in ipairs(machines) do
    machine.extras = read_extras(folder, machine)
    machine.classify = exceptions.classifier(machine.classes)
    for _, state in ipairs(machine.order) do
      if state.child and not is_sought[state.child] then
        is_sought[state.child] = true
        local file, child_text = find_file(folder, state.child)
        if file then folder.keep(file, child_text) end
        machines[#machines + 1] = file and machine_module.read(file, child_text)
      end
    end
  end
  return machines
end

return family

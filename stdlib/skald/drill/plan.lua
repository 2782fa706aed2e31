-- What a user adds to a drill, in drills/NAME.lua beside the saga: inputs, a way to read the state of
-- real participants, and scenarios. The file runs in the command's own Lua, like a spec.

local exit = require "skald.toolkit.exit"
local faults = require "skald.faults"
local options = require "skald.options"
local source = require "skald.source"
local system = require "skald.system"

local plan = {}

---@class Scenario
---@field name string
---@field group string? by which --scenario also picks it
---@field is_manual boolean? its dead letters are to wait for an operator
---@field faults Fault[]
---@field rehearsal boolean? each run is rolled back at its point of no return
---@field expect "completed"|"compensated"|nil
---@field parks boolean? its runs are to get stuck, and are then healed and replayed
---@field check? fun(outcome: { runs: table[], result: table, before: any, after: any }): boolean?, string?

---@class DrillPlan
---@field input? fun(n: integer): any
---@field state? fun(service: fun(name: string): HandService): any
---@field scenarios Scenario[]

local check_scenario = options.record {
  name = options.string,
  faults = options.list_of(faults.check),
  rehearsal = options.boolean,
  expect = options.one_of { completed = true, compensated = true },
  parks = options.boolean,
  check = options.fn,
}

---@type Checker
local function scenario(value, site)
  local checked = options.merge({ faults = {} }, check_scenario(value, site))
  if not checked.name then options.refuse(site, "has no name") end
  for _, fault in ipairs(checked.faults) do
    if not faults.OF_CALLS[fault.fault] then
      options.refuse(site, "has the fault '%s', which takes a simulation", fault.fault)
    end
  end
  return checked
end

local check_plan =
  options.record { input = options.fn, state = options.fn, scenarios = options.list_of(scenario) }

---@param path string
---@return DrillPlan
local function read(path)
  local text, problem = source.read(path)
  local given =
    source.compile(path, text or error(problem, 0), setmetatable({}, { __index = _G }))()
  if type(given) ~= "table" then error(path .. ": the file must return a table", 0) end
  return check_plan(given, { label = "", place = { file = path, line = 1 } })
end

---@param subject Subject
---@param path string? by default, drills/NAME.lua if there is one
---@return DrillPlan
function plan.load(subject, path)
  local usual = ("%s/drills/%s.lua"):format(subject.folder, subject.script.name)
  path = path or system.file_kind(usual) and usual
  local is_sound, loaded = true, {}
  if path then
    is_sound, loaded = pcall(read, path)
  end
  if not is_sound then exit.usage("%s", loaded) end
  loaded.scenarios = loaded.scenarios or {}
  for _, each in ipairs(loaded.scenarios) do
    for _, fault in ipairs(each.faults) do
      subject:require_step(fault)
    end
  end
  return loaded
end

return plan

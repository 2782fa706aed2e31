-- A drill: scenarios under load, one after another, each between two readings of the state.

local exit = require "skald.toolkit.exit"
local hand_service = require "skald.toolkit.hand_service"
local json = require "skald.json"
local library = require "skald.drill.library"
local load = require "skald.drill.load"
local names = require "skald.names"
local options = require "skald.options"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"
local verdict = require "skald.drill.verdict"

local drill = {}

local READ_EVERY_MS, SETTLING_MS = 100, 3000

---@class Drill
---@field subject Subject
---@field plan DrillPlan
---@field ground Ground
---@field hosted string[] the participants whose state it reads by itself
---@field wanted table<string, boolean>? names and groups of scenarios
---@field delay integer
---@field results table[]
---@field unfinished integer runs
---@field has_deferred boolean? some participant has answered with 202
---@field has_nothing_to_undo boolean?
---@field has_state boolean?
---@field is_interrupted boolean?

---@param self Drill
---@return table<string, string> # JSON, by name
local function read_states(self)
  local function service(name) return hand_service.new(self.ground.client, name) end
  local states = {}
  for _, name in ipairs(self.hosted) do
    local state, status = service(name):get("/_state", { accept = { 404 } })
    states[name] = status == 200 and json.encode(state) or nil
  end
  local read, own = pcall(self.plan.state or function() return {} end, service)
  if not read then
    exit.usage("the drill's `state` fails: %s", type(own) == "table" and own.message or own)
  end
  if json.type(own) ~= "object" then
    exit.usage "the drill's `state` must return a table by name"
  end
  for name, state in pairs(own) do
    states[name] = json.encode(state)
  end
  return states
end

---A participant may still be at work. So a rollback gets a while to show, and where a stray call may be
---among deferred work, so does that.
---@param self Drill
---@param scenario Scenario
---@param before table<string, string>
---@return table<string, string>
local function read_settled_states(self, scenario, before)
  local states, has_strays = read_states(self), false
  for _, fault in ipairs(scenario.faults) do
    has_strays = has_strays
      or fault.fault == "late"
      or fault.fault == "slow"
      or fault.fault == "duplicate"
  end
  local least = has_strays and self.has_deferred and SETTLING_MS // 3 or 0
  local began = text.now()
  while true do
    local is_as_before = json.encode(states) == json.encode(before)
    local waited = text.now() - began
    if waited >= least and (is_as_before or not scenario.rehearsal) or waited >= SETTLING_MS then
      return states
    end
    if system.await_signal(READ_EVERY_MS) then return states end
    states = read_states(self)
  end
end

---@param self Drill
---@param scenario Scenario
---@return boolean
local function is_wanted(self, scenario)
  return not self.wanted or self.wanted[scenario.name] or self.wanted[scenario.group] or false
end

---@param self Drill
---@param scenario Scenario
---@param pace Pace?
---@return Tally? # nil if the drill must stop
local function hold(self, scenario, pace)
  local ground, usual_pace, before = self.ground, self.ground.pace, read_states(self)
  ground.pace = pace or usual_pace
  local measure = load.play(ground, scenario)
  ground.pace, ground.is_playing = usual_pace, false
  local tally = verdict.tally(ground.client, measure)
  self.has_deferred = self.has_deferred or tally.has_deferred
  local after = read_settled_states(self, scenario, before)
  if load.await_started(ground, measure, self.subject.started) then
    after = read_settled_states(self, scenario, before)
  end
  local evidence = {
    tally = tally,
    before = before,
    after = after,
    has_pager = self.subject.settings.alerts.service ~= nil,
  }
  local result = verdict.of(self.subject, measure, evidence)
  self.results[#self.results + 1] = (is_wanted(self, scenario) or result.verdict == "fail")
      and result
    or nil
  self.unfinished, self.is_interrupted, self.has_state =
    #measure.open, measure.is_interrupted, next(before) ~= nil
  return not measure.open[1] and not measure.is_interrupted and tally or nil
end

---@param subject Subject
---@param tally Tally
---@return Step[]
local function steps_called(subject, tally)
  local is_called, steps = {}, {}
  for path in pairs(tally.called) do
    is_called[subject:step_at(path) or path] = true
  end
  for _, step in ipairs(subject.steps) do
    steps[#steps + 1] = is_called[step] and not step.has.detach and step or nil
  end
  return steps
end

---@param self Drill
---@return boolean
local function wants_rehearsals(self)
  for _, group in ipairs(library.NAMES) do
    if group ~= "load" and is_wanted(self, { group = group }) then return true end
  end
  return false
end

---@param plan DrillPlan
---@param given string[]?
---@return table<string, boolean>?
function drill.choose(plan, given)
  local known, wanted = {}, {}
  for _, name in ipairs(library.NAMES) do
    known[name] = true
  end
  for _, scenario in ipairs(plan.scenarios) do
    known[scenario.name] = true
  end
  for _, name in ipairs(given or {}) do
    wanted[name] = known[name]
      or exit.usage("there is no scenario '%s'%s", name, names.hint(name, known))
  end
  return given and wanted
end

---The load comes last, since it may use up what the others need.
---@param self Drill
function drill.hold_all(self)
  local scenarios = {}
  if wants_rehearsals(self) then
    local first = library.first()
    local pace = not is_wanted(self, first) and options.merge(self.ground.pace, { runs = 1 }) or nil
    local tally = hold(self, first, pace)
    if not tally then return end
    scenarios = library.others(steps_called(self.subject, tally), self.delay)
    self.has_nothing_to_undo = #scenarios == 0 or scenarios[#scenarios].group == "rollback"
  end
  table.move(self.plan.scenarios, 1, #self.plan.scenarios, #scenarios + 1, scenarios)
  scenarios[#scenarios + 1] = library.load()
  for _, scenario in ipairs(scenarios) do
    if is_wanted(self, scenario) and not hold(self, scenario) then return end
  end
end

---@param self Drill
---@return table
function drill.summary(self)
  local whole = {
    saga = self.subject.script.name,
    scenarios = json.array(self.results),
    pass = 0,
    fail = 0,
    skip = 0,
    notes = json.array(),
  }
  for _, result in ipairs(self.results) do
    whole[result.verdict] = whole[result.verdict] + 1
  end
  whole.ok = whole.fail == 0 and self.unfinished == 0 and not self.is_interrupted
  whole.interrupted = self.is_interrupted or nil
  whole.notes[1] = not self.has_state
      and "no state was read, so nothing shows that the rollbacks were whole; give the drill a `state` function"
    or nil
  whole.notes[#whole.notes + 1] = self.has_nothing_to_undo
      and "no compensator was tried, since the rehearsal called no step that has one"
    or nil
  whole.notes[#whole.notes + 1] = self.unfinished > 0
      and ("the drill stopped, since %s not ended"):format(
        style.count(self.unfinished, "run") .. (self.unfinished == 1 and " has" or " have")
      )
    or nil
  return whole
end

return drill

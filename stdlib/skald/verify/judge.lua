-- Says what, if anything, is wrong with how a trial has ended.
--
-- A completed run is compared with its twin: a run with no faults, except that the same optional
-- steps fail, and do nothing.

local difference = require "skald.rig.difference"
local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local names = require "skald.names"
local subject_module = require "skald.rig.subject"
local trial = require "skald.verify.trial"

local judge = {}

local ANOTHER_TIME_MS = ((397 * 24 + 5) * 60 + 7) * 60000 + 11000 -- on which every field of a date differs

local SPARE_TURNS = 20000
local OUTPUT = "the output" -- among the names of participants, which have no spaces

---@class Objection
---@field check string the name of one of the explainers in skald.verify.blame
---@field signature string the same for objections with the same cause
---@field differences table<string, Facts>? by participant
---@field words string? a judge's own
---@field position integer? of the first call that shows it

---@class Judge
---@field rig Rig
---@field case Case
---@field baseline Trial
---@field noises table<Trial, table<string, Noise>> by twin and participant
---@field must_stop? fun(): boolean
---@field without_twin integer how many completed runs had none
---@field package names string[] of the participants that have a state
---@field package verdicts table<string, string|false> of the invariant, by ending
---@field package most_turns integer
---@field package twins table<string, Trial|false>
local Judge = {}
Judge.__index = Judge

local SEED = 1

---@param self Judge
---@param twin Trial
---@return table<string, Noise>
local function noises_of(self, twin)
  if self.noises[twin] then return self.noises[twin] end
  local how = { seed = SEED + 1, later = ANOTHER_TIME_MS, most_turns = self.most_turns }
  local other, noises = trial.run(self.rig, self.case, twin.schedule, how), {}
  other = other.status == twin.status and other or twin
  for name, state in pairs(twin.states) do
    noises[name] = difference.noise(state, other.states[name], self.rig.models[name].serials)
  end
  noises[OUTPUT] = difference.noise(twin.output or "null", other.output or "null", {})
  self.noises[twin] = noises
  return noises
end

---@param rig Rig
---@param case Case
---@param must_stop? fun(): boolean
---@return Judge
function judge.new(rig, case, must_stop)
  local baseline = trial.run(rig, case, {}, { seed = SEED, must_stop = must_stop })
  if baseline.refusal then exit.usage("%s is refused: %s", case.label, baseline.refusal) end
  local self = setmetatable({
    rig = rig,
    case = case,
    baseline = baseline,
    must_stop = must_stop,
    most_turns = (baseline.status and 100 * baseline.turns or 0) + SPARE_TURNS,
    names = names.sorted(baseline.states),
    verdicts = {},
    noises = {},
    twins = {},
    without_twin = 0,
  }, Judge)
  if baseline.status == "completed" and not baseline.bug then noises_of(self, baseline) end
  return self
end

---@param schedule Fault[]
---@param how { keeps_residue: boolean?, watcher: Watcher? }?
---@return Trial
function Judge:try(schedule, how)
  how = how or {}
  return trial.run(self.rig, self.case, schedule, {
    seed = SEED,
    keeps_residue = how.keeps_residue,
    watcher = how.watcher,
    most_turns = self.most_turns,
    must_stop = self.must_stop,
  })
end

-- Twins

---@param set table<string, any>
---@return string
local function key_of(set) return table.concat(names.sorted(set), "\0") end

---@param result Trial
---@return string
local function standing_steps(result)
  local standing = {}
  for step in pairs(result.reached) do
    standing[step] = not result.undone[step] and not result.failures[step] or nil
  end
  return key_of(standing)
end

---@param self Judge
---@param result Trial
---@param fault string? in place of each failure's own kind
---@return Trial?
local function try_twin(self, result, fault)
  local schedule, key = {}, fault or ""
  for _, step in ipairs(names.sorted(result.failures)) do
    schedule[#schedule + 1] = {
      fault = fault or result.failures[step],
      step = step,
      phase = "action",
      attempt = 1,
      lasting = true,
    }
    key = ("%s\0%s\0%s"):format(key, step, schedule[#schedule].fault)
  end
  if self.twins[key] == nil then
    local twin = self:try(schedule)
    self.twins[key] = twin.status == "completed"
      and key_of(twin.failures) == key_of(result.failures)
      and twin
  end
  return self.twins[key] or nil
end

---@param call SimCall
---@return string # the same for calls that differ only in ids
local function outline(call)
  return table.concat({
    call.step or "",
    call.service,
    call.method,
    (call.target:match("^[^?]*"):gsub("[^/]*%d[^/]*", "")),
  }, " ")
end

---Whether an action has caught a fault, and written something else instead.
---@param result Trial
---@param twin Trial
---@return boolean
local function falls_back(result, twin)
  local known, was_struck = {}, {}
  for _, point in ipairs(twin.points) do
    if point.call then known[outline(point.call)] = true end
  end
  for _, point in ipairs(result.points) do
    local call = point.call
    if call and call.phase == "action" and not result.failures[call.step] then
      local is_instead = call.writes and was_struck[call.step] == call.attempt
      if is_instead and not known[outline(call)] then return true end
      if call.fault then was_struck[call.step] = call.attempt end
    end
  end
  return false
end

---Whether a run has gone another way than its twin, and neither a lost variable nor a write whose
---failure was swallowed can be why.
---@param result Trial
---@param twin Trial
---@return boolean
local function has_own_path(result, twin)
  if result.lost or standing_steps(result) == standing_steps(twin) then return false end
  local unanswered = {}
  for _, point in ipairs(result.points) do
    local call = point.call
    if call and call.writes and result.succeeded[call.step] then
      unanswered[call.identity] = call.fault ~= "slow" and call.fault ~= "duplicate" and call.fault
        or nil
    end
  end
  return not next(unanswered)
end

---@param self Judge
---@param result Trial
---@return Trial?
local function find_twin(self, result)
  local baseline = self.baseline
  if
    baseline.status == "completed"
    and not next(result.failures)
    and not next(baseline.failures)
  then
    return baseline
  end
  local plain = try_twin(self, result, "rejected")
  return plain and standing_steps(plain) == standing_steps(result) and plain
    or try_twin(self, result)
end

-- Checks

---Takes the notifications out of a difference, and from a rollback's the detached steps too.
---@param facts Facts
---@param of Trial
---@param name string
---@param mask Mask?
---@param sign integer
local function add_asides(facts, of, name, mask, sign)
  for _, aside in ipairs(of.asides or {}) do
    if aside.call.service == name and (not aside.call.step or of.status == "compensated") then
      difference.add(facts, difference.between(aside.before, aside.after, mask), sign)
    end
  end
end

---@param self Judge
---@param expected Trial|{ states: table<string, string> }
---@param result Trial
---@return table<string, Facts>
local function differences_of(self, expected, result)
  local differences = {}
  local function note(name, differ)
    local facts = expected.status and difference.beyond(differ, noises_of(self, expected)[name])
      or differ()
    differences[name] = next(facts) and facts or nil
  end
  for name, state in pairs(expected.states) do
    if state ~= result.states[name] then
      note(name, function(mask)
        local facts = difference.between(state, result.states[name], mask)
        add_asides(facts, result, name, mask, -1)
        add_asides(facts, expected, name, mask, 1)
        return facts
      end)
    end
  end
  -- An output may well tell of retries, but a crash alone must not change it.
  if result.lost and #result.schedule == 1 and expected.status then
    note(
      OUTPUT,
      function(mask)
        return difference.between(expected.output or "null", result.output or "null", mask)
      end
    )
  end
  return differences
end

---@param self Judge
---@param expected Trial|{ states: table<string, string> }
---@param result Trial
---@return Objection?
local function compare(self, expected, result)
  local subject, check, signature = self.rig.subject, result.status, result.status
  local differences = differences_of(self, expected, result)
  local words = subject.judges[check]
    and subject:judge(check, difference.decoded(expected.states), difference.decoded(result.states))
  if not words and (subject.judges[check] or not next(differences)) then return nil end
  for _, name in ipairs(names.sorted(differences)) do
    signature = signature .. name .. key_of(differences[name])
  end
  return { check = check, signature = signature, differences = differences, words = words }
end

---@return table<string, string>
function Judge:first_states()
  local states = {}
  for name, participant in pairs(self.rig.models) do
    states[name] = participant.first_state
  end
  return states
end

---Most trials end alike, so each ending is judged once.
---@param self Judge
---@param result Trial
---@return Objection?
local function check_invariant(self, result)
  local ending = { result.status, result.output or "" }
  for _, name in ipairs(self.names) do
    ending[#ending + 1] = result.states[name]
  end
  local key = table.concat(ending, "\0")
  if self.verdicts[key] == nil then
    local run = {
      status = result.status,
      input = json.decode(subject_module.numbered(self.case.input, 1)),
      output = json.decode(result.output or ""),
    }
    local before = difference.decoded(self:first_states())
    self.verdicts[key] = self.rig.subject:judge(
      "invariant",
      difference.decoded(result.states),
      run,
      before
    ) or false
  end
  return self.verdicts[key]
      and { check = "invariant", signature = "invariant", words = self.verdicts[key] }
    or nil
end

---@param self Judge
---@param result Trial
---@return Objection?
local function check_states(self, result)
  if result.status == "compensated" then
    return compare(self, { states = self:first_states() }, result)
  end
  local twin = find_twin(self, result)
  local objection = twin and compare(self, twin, result)
  local is_excused = objection and (falls_back(result, twin) or has_own_path(result, twin))
  if twin and not is_excused then return objection end
  self.without_twin = self.without_twin + 1
end

---It may run further trials.
---@param result Trial
---@return Objection?
function Judge:objection(result)
  if result.bug then return { check = "bug", signature = "bug" .. result.bug.message } end
  if result.unrouted then
    return { check = "unrouted", signature = "unrouted" .. outline(result.unrouted) }
  end
  if result.refused then
    return { check = "refused_webhook", signature = "refused" .. result.refused.target }
  end
  if result.changed then
    local call = result.changed.first
    return {
      check = "changed_request",
      signature = "changed" .. call.phase .. call.step:gsub("%[%d+%]", ""),
    }
  end
  if result.letter then
    return { check = "stuck", signature = "stuck" .. result.letter.step:gsub("%[%d+%]", "") }
  end
  if not result.status then return { check = "endless", signature = "endless" } end
  return self.rig.subject.judges.invariant and check_invariant(self, result)
    or check_states(self, result)
end

---@param result Trial
---@return string[]
local function requests_of(result)
  local requests = {}
  for _, point in ipairs(result.points) do
    local call = point.call
    requests[#requests + 1] = call and call.service .. " " .. trial.describe_request(call)
  end
  return requests
end

---Runs the same run twice in one Lua state. It can differ only by what the first has left there.
---@return Objection?
function Judge:check_second_run()
  local trials = { self:try {}, self:try({}, { keeps_residue = true }) }
  if trials[1].is_cut or trials[2].is_cut then return nil end
  local first, second, position = requests_of(trials[1]), requests_of(trials[2]), 1
  while first[position] and first[position] == second[position] do
    position = position + 1
  end
  if first[position] == second[position] then return nil end
  self.rig:reset { seed = SEED }
  if not self.rig.residue then return nil end
  local words = ("%s keeps state: the first run sent %s, and the second %s"):format(
    self.rig.residue,
    first[position] or "no more",
    second[position] or "no more"
  )
  return { check = "carried_state", signature = "carried", words = words, position = position }
end

return judge

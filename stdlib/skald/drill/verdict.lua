-- Turns what a scenario has measured into its result: figures, and pass or fail with the reasons.

local difference = require "skald.rig.difference"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local proofs = require "saga.proofs"
local style = require "skald.toolkit.style"
local text = require "skald.text"
local views = require "skald.toolkit.views"

local verdict = {}

---@param ended table[]
---@return table<string, integer>?
local function latency_of(ended)
  local times = {}
  for i, run in ipairs(ended) do
    times[i] = text.time(run.ended_at) - text.time(run.created_at)
  end
  table.sort(times)
  local function at(share) return times[math.max(math.ceil(#times * share), 1)] end
  return times[1] and { p50 = at(0.5), p90 = at(0.9), p99 = at(0.99), max = at(1) }
end

---@class Tally of the journals of a scenario's runs and their children
---@field retries integer
---@field alerts integer
---@field bug string?
---@field has_deferred boolean?
---@field called table<string, boolean> by step, as a fault names it

---@param client Session
---@param id string
---@param tally Tally
local function add_journal(client, id, tally)
  local prefix = ""
  for _, event in ipairs(client:events_of(id)) do
    if event.type == "run_started" and event.step then prefix = event.step .. "/" end
    if event.type == "attempt_started" and event.phase ~= "probe" then
      tally.retries = tally.retries + (event.attempt > 1 and 1 or 0)
      tally.called[prefix .. event.step] = true
    end
    tally.has_deferred = tally.has_deferred
      or event.type == "attempt_deferred"
      or event.type == "attempt_pending"
    tally.alerts = tally.alerts + (event.type == "step_parked" and event.alert and 1 or 0)
    tally.bug = tally.bug or event.kind == "bug" and views.describe_run_failure(event) or nil
    if event.type == "note_sent" and event.note == "start" then
      pcall(add_journal, client, event.run, tally)
    end
  end
end

---@param client Session
---@param measure Measure
---@return Tally
function verdict.tally(client, measure)
  local tally = { retries = 0, alerts = 0, called = {} }
  for _, runs in ipairs { measure.ended, measure.open } do
    for _, run in ipairs(runs) do
      add_journal(client, run.id, tally)
    end
  end
  return tally
end

---@param measure Measure
---@param tally Tally
---@param has_pager boolean
---@param complain fun(format: string, ...: any)
local function check_letters(measure, tally, has_pager, complain)
  local scenario, first = measure.scenario, measure.letters[1]
  if not scenario.parks then
    if first then
      complain(
        "%s got stuck, at %s",
        style.count(measure.stuck, "run"),
        views.describe_run_failure(first)
      )
    end
    return
  end
  if not first then return complain "no run got stuck; does the function swallow its failure?" end
  if tally.alerts == 0 or has_pager and measure.alerts_delivered == 0 then
    complain "no alert was delivered"
  end
  for _, letter in ipairs(scenario.is_manual and measure.letters or {}) do
    if letter.redrive_at ~= json.null then
      return complain "a refused compensation was not left to an operator"
    end
  end
end

---@param result table
---@param measure Measure
---@param complain fun(format: string, ...: any)
local function check_endings(result, measure, complain)
  local expected, late = measure.scenario.expect, math.max(#measure.open, measure.overdue)
  if late > 0 and not measure.is_interrupted then
    complain("%s did not end in time", style.count(late, "run"))
  end
  if measure.strays > 0 and not measure.is_interrupted then
    complain("%s did not arrive in time", style.count(measure.strays, "delayed call"))
  end
  local reaches_end = not measure.scenario.rehearsal or measure.scenario.faults[1]
  for _, run in ipairs(measure.ended) do
    reaches_end = reaches_end or views.present(run.failure) and run.failure.code == "rehearsal"
  end
  if not reaches_end and measure.ended[1] then
    return complain(
      "every run failed by itself, at %s",
      views.describe_run_failure(measure.ended[1].failure)
    )
  end
  for _, run in ipairs(measure.ended) do
    local is_wrong = expected and run.status ~= expected
      or not expected and result.completed == 0 and not measure.scenario.faults[1]
    if is_wrong then
      local cause = views.present(run.failure)
          and ", after " .. views.describe_run_failure(run.failure)
        or ""
      return complain("%s was %s%s", expected and "a run" or "every run", run.status, cause)
    end
  end
end

---@param before table<string, string> JSON, by name
---@param after table<string, string>
---@return table<string, table>
local function differences_of(before, after)
  local differences = {}
  for name in pairs(options.merge(before, after)) do
    local facts = difference.between(before[name] or "null", after[name] or "null")
    differences[name] = next(facts) and difference.describe(facts) or nil
  end
  return differences
end

---@class Evidence
---@field tally Tally
---@field before table<string, string>
---@field after table<string, string>
---@field has_pager boolean

---@param subject Subject
---@param result table
---@param evidence Evidence
---@return string? # what is wrong with the state after a scenario whose runs were all rolled back
local function state_problem(subject, result, evidence)
  result.differences = differences_of(evidence.before, evidence.after)
  if subject.judges.compensated then
    return subject:judge(
      "compensated",
      difference.decoded(evidence.before),
      difference.decoded(evidence.after)
    )
  end
  local changed = names.sorted(result.differences)
  return changed[1]
    and ("every run was rolled back, but the state of '%s' has changed"):format(
      table.concat(changed, "', '")
    )
end

---@param measure Measure
---@param tally Tally
---@return table
local function figures(measure, tally)
  local result = {
    name = measure.scenario.name,
    runs = measure.started,
    completed = 0,
    compensated = 0,
    ms = measure.ms,
    throughput = math.floor(#measure.ended * 10000 / math.max(measure.ms, 1)) / 10,
    latency_ms = latency_of(measure.ended),
    retries = tally.retries,
    faults = measure.injected,
    backlog = measure.backlog,
    problems = json.array(),
  }
  for _, run in ipairs(measure.ended) do
    result[run.status] = result[run.status] + 1
  end
  return result
end

---@param subject Subject
---@param measure Measure
---@param evidence Evidence
---@return table
function verdict.of(subject, measure, evidence)
  local scenario, result = measure.scenario, figures(measure, evidence.tally)
  local function complain(format, ...) table.insert(result.problems, format:format(...)) end
  local is_void = scenario.faults[1] and measure.injected == 0
  if evidence.tally.bug then complain("%s", evidence.tally.bug) end
  check_endings(result, measure, complain)
  if not is_void and not measure.is_interrupted then
    check_letters(measure, evidence.tally, evidence.has_pager, complain)
  end
  local problem = result.compensated == result.runs and state_problem(subject, result, evidence)
  if problem then
    complain("%s", problem)
  else
    result.differences = nil
  end
  if scenario.check then
    local view = {
      runs = measure.ended,
      result = result,
      before = difference.decoded(evidence.before),
      after = difference.decoded(evidence.after),
    }
    local checked, objection = pcall(function() return proofs.objection(scenario.check(view)) end)
    if objection or not checked then complain("%s", objection) end
  end
  result.verdict = result.problems[1] and "fail"
    or (is_void or measure.is_interrupted) and "skip"
    or "pass"
  result.note = measure.is_interrupted and "it was interrupted"
    or is_void and "no call met its fault"
    or nil
  return result
end

return verdict

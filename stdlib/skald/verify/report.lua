-- Puts a search's findings and coverage into a report, as data.

local blame = require "skald.verify.blame"
local difference = require "skald.rig.difference"
local faults = require "skald.faults"
local json = require "skald.json"
local names = require "skald.names"
local story = require "skald.toolkit.story"
local style = require "skald.toolkit.style"

local report = {}

---The lines of a run's story and its children's, in the order of time.
---@param rig Rig
---@param result Trial the rig's latest
---@return string[]
local function tell(rig, result)
  local entries = {}
  for _, id in ipairs(result.runs) do
    local told, prefix = story.new(), ""
    for _, event in
      ipairs(rig:request({ method = "GET", target = "/v1/runs/" .. id .. "/journal" }).events)
    do
      if event.type == "run_started" and event.step then prefix = event.step .. "/" end
      event.step = event.step and prefix .. event.step or prefix ~= "" and prefix or nil
      for _, line in ipairs(told:tell(event)) do
        entries[#entries + 1] = { at = event.at, order = #entries, line = line }
      end
    end
  end
  table.sort(entries, function(a, b) return a.at < b.at or a.at == b.at and a.order < b.order end)
  local lines = json.array()
  for i, entry in ipairs(entries) do
    lines[i] = entry.line
  end
  lines[#lines + 1] = result.status
  return lines
end

---@param written table[] faults
---@return string
local function as_lua(written)
  local tables = {}
  for i, fault in ipairs(written) do
    local fields = {}
    for _, name in ipairs(names.sorted(fault)) do
      table.insert(
        fields,
        name == "fault" and 1 or #fields + 1,
        ("%s = %q"):format(name, fault[name])
      )
    end
    tables[i] = "{ " .. table.concat(fields, ", ") .. " }"
  end
  return tables[1] and "{ " .. table.concat(tables, ", ") .. " }" or "{}"
end

---@param path string
---@param flags Flags
---@param case Case
---@param written table[]
---@return { shell: string, repl: string }
local function replay_commands(path, flags, case, written)
  local words, fields = { "skald verify", style.quoted(path) }, {}
  local function add(name, value)
    if not value then return end
    words[#words + 1] = ("--%s %s"):format(name, style.quoted(tostring(value)))
    fields[#fields + 1] = name ~= "signal" and ("%s = %q"):format(name, value) or nil
  end
  add("participants", flags.participants)
  add("example", case.number)
  add("input", not case.number and json.encode((json.decode(case.input))))
  local signals = {}
  for i = #(flags.signal or {}), 1, -1 do
    add("signal", flags.signal[i])
    signals[#signals + 1] = ("%q"):format(flags.signal[i])
  end
  fields[#fields + 1] = signals[1] and ("signal = { %s }"):format(table.concat(signals, ", "))
  fields[#fields + 1] = "schedule = " .. as_lua(written)
  return {
    shell = ("%s --schedule %s"):format(
      table.concat(words, " "),
      style.quoted(json.encode(written))
    ),
    repl = ("verify(%q, { %s })"):format(path, table.concat(fields, ", ")),
  }
end

---@param fault Fault
---@param result Trial
---@return boolean
local function has_happened(fault, result)
  for _, point in ipairs(result.points) do
    if point.call and faults.has_struck(fault, point.call) then return true end
    if point.number and point.number == fault.number and fault.fault:find(point.kind) then
      return true
    end
    if point.commit and point.commit == fault.commit then return true end
    if
      point.kind == "step"
      and point.is_struck
      and fault.step
      and faults.names_step(fault, point.step)
    then
      return true
    end
  end
  return false
end

---Runs a schedule once more, and tells all about it.
---@param judge Judge
---@param schedule Fault[]
---@param flags Flags
---@param objection Objection? if it is known
---@return table # with a `check`, `title`, `place` and `why` only if something is wrong
function report.replay(judge, schedule, flags, objection)
  local rig, written, described = judge.rig, json.array(), json.array()
  local result, explain = blame.replay(judge, schedule)
  for i, fault in ipairs(schedule) do
    local is_wait = fault.step and rig.subject:step_at(fault.step).shape.signals ~= nil
    written[i] = faults.as_written(fault)
    described[i] = faults.describe(fault, is_wait)
      .. (has_happened(fault, result) and "" or " (this never came about)")
  end
  local told = {
    example = judge.case.label,
    schedule = written,
    faults = described,
    story = tell(rig, result),
    run = rig:request { method = "GET", target = "/v1/runs/" .. result.id },
    state = difference.decoded(result.states),
    replay = replay_commands(rig.subject.path, flags, judge.case, written),
  }
  objection = objection or judge:objection(result) or not schedule[1] and judge:check_second_run()
  if not objection then return told end
  told.check, told.differences = objection.check, {}
  told.title, told.place, told.why = explain(objection)
  if result.lost then
    told.why = ("%s; %s keeps state, which the crash has lost"):format(told.why, result.lost)
  end
  for name, facts in pairs(objection.differences or {}) do
    told.differences[name] = difference.describe(facts)
  end
  return told
end

---@param found Search
---@return table
local function coverage(found)
  local subject, reached, undone = found.rig.subject, {}, {}
  for marks, steps in pairs { [reached] = found.reached, [undone] = found.undone } do
    for step in pairs(steps) do
      marks[subject:step_at(step) or step] = true
    end
  end
  local covered =
    { steps = #subject.steps, never_reached = json.array(), never_compensated = json.array() }
  for _, step in ipairs(subject.steps) do
    if not reached[step] then
      table.insert(covered.never_reached, step.pattern)
    elseif step.has.compensate and not undone[step] then
      table.insert(covered.never_compensated, step.pattern)
    end
  end
  return covered
end

---What the checks could not see.
---@param found Search
---@return string[]
local function weaknesses(found)
  local rig, notes, varying, without_twin = found.rig, json.array(), {}, 0
  for _, name in ipairs(rig.subject:services()) do
    if not rig.models[name] then
      local unchecked = "its rollback, its barrier and what runs leave there are not checked"
      notes[#notes + 1] = ("'%s' is canned replies: " .. unchecked):format(name)
    elseif not rig.models[name].has_state then
      notes[#notes + 1] = ("'%s' has no `state`: what runs leave there is not checked"):format(name)
    end
  end
  for _, judge in ipairs(found.judges) do
    without_twin = without_twin + judge.without_twin
    for _, noises in pairs(judge.noises) do
      for name in pairs(rig.models) do
        for _, place in ipairs(noises[name] and noises[name].places or {}) do
          varying[("%s of '%s'"):format(place == "" and "the state" or place, name)] = true
        end
      end
    end
    if found.unexplored[judge] then
      notes[#notes + 1] = judge.case.label
        .. " is wrong even with no faults, so none was tried on it"
    elseif judge.baseline.status == "compensated" then
      notes[#notes + 1] = judge.case.label .. " is rolled back even with no faults"
    end
  end
  notes[#notes + 1] = next(varying)
    and "these differ between runs with no faults, and are not compared in completed runs: "
      .. table.concat(names.sorted(varying), ", ")
  notes[#notes + 1] = without_twin > 0
      and style.count(without_twin, "completed run") .. " took a path that no fault-free run takes: not compared"
    or nil
  return notes
end

---@param found Search
---@param flags Flags
---@param limit integer
---@return table
function report.of(found, flags, limit)
  local whole = {
    saga = found.rig.subject.script.name,
    examples = #found.judges,
    stages = found.stages,
    cut_by = found.cut_by,
    limit_ms = limit,
    coverage = coverage(found),
    weaknesses = weaknesses(found),
    findings = json.array(),
    ok = not found.findings[1],
  }
  for i, finding in ipairs(found.findings) do
    whole.findings[i] = report.replay(finding.judge, finding.schedule, flags, finding.objection)
  end
  return whole
end

return report

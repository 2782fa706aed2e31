-- Explains an objection: which line of which script is the likely cause, and why.
--
-- For a difference in state it replays the schedule, and notes what each arriving call has changed.

local difference = require "skald.rig.difference"
local names = require "skald.names"
local trial = require "skald.verify.trial"
local views = require "skald.toolkit.views"

local blame = {}

---@class Change what one call, or the work that it deferred, did to a participant's state
---@field call SimCall
---@field facts Facts
---@field status integer

---@param rig Rig
---@param changes Change[] to add to
---@return Watcher
local function watcher(rig, changes)
  local deferred = {}
  return {
    deliver = function(call, handle)
      local participant = not rig.subject:is_aside(call) and rig.models[call.service]
      local before = participant and participant:state()
      local jobs_before = rig.jobs_set_going
      local status, body = handle()
      if not before then return status, body end
      changes[#changes + 1] =
        { call = call, status = status, facts = difference.between(before, participant:state()) }
      if rig.jobs_set_going ~= jobs_before then deferred[participant] = changes[#changes] end
      return status, body
    end,
    work = function(participant, work)
      local before = participant:state()
      work()
      if not (before and deferred[participant]) then return end
      difference.add(
        deferred[participant].facts,
        difference.between(before, participant:state()),
        1
      )
    end,
  }
end

local ROLES =
  { action = "action", compensate = "compensator", confirm = "confirm", probe = "probe" }

---@param subject Subject
---@param step string?
---@param phase string?
---@return string
local function place_of(subject, step, phase)
  local found = step and subject:step_at(step)
  local places = (found and found.shape or subject.shape).places
  return subject:locate(places[phase] or places.node)
end

---What a barrier would have stopped, if anything has happened that it would.
---@param changes Change[] of one participant
---@return string?
local function breach_of(changes)
  local applied, acted, closed = {}, {}, {}
  for _, change in ipairs(changes) do
    local call = change.call
    if next(change.facts) then
      local what = ("%s %s"):format(call.method, call.target:match "^[^?]*")
      if applied[call.identity] then return ("did %s twice for one key"):format(what) end
      if call.phase == "action" and closed[call.step] then
        return ("did %s after its compensation"):format(what)
      end
      if call.phase == "compensate" and not acted[call.step] then
        return ("did %s though there was nothing to take back"):format(what)
      end
      applied[call.identity] = true
    end
    acted[call.step] = acted[call.step] or call.phase == "action" and change.status < 300
    closed[call.step] = closed[call.step] or call.phase == "compensate"
  end
end

---The last step to act whose calls, taken together, have changed something.
---@param changes Change[]
---@param has_completed Trial? then a step that stands counts only if a fault struck it
---@return string?
local function find_suspect(changes, has_completed)
  local net, order = {}, {}
  for _, change in ipairs(changes) do
    local step = change.call.step
    order[#order + 1] = not net[step] and step or nil
    net[step] = difference.add(net[step] or {}, change.facts, 1)
  end
  for i = #order, 1, -1 do
    if next(net[order[i]]) and (not has_completed or has_completed.undone[order[i]]) then
      return order[i]
    end
  end
end

---@param result Trial
---@param step string
---@param phase string
---@return SimCall? # the last that writes, or else the last
local function last_call(result, step, phase)
  local last
  for _, point in ipairs(result.points) do
    local call = point.step == step and point.call
    if call and call.phase == phase and (call.writes or not (last and last.writes)) then
      last = call
    end
  end
  return last
end

---Whether a call of this phase has failed, and its function was not tried again.
---@param result Trial
---@param changes Change[]
---@param step string
---@param phase string
---@return boolean
local function has_swallowed(result, changes, step, phase)
  local last = last_call(result, step, phase)
  for _, change in ipairs(changes) do
    local call = change.call
    if last and call.identity == last.identity and call.attempt == last.attempt then
      return change.status >= 300
    end
  end
  return last ~= nil and last.fault ~= nil
end

---@param result Trial
---@param name string
---@return SimCall?
local function find_struck(result, name)
  for _, point in ipairs(result.points) do
    if point.call and point.call.fault and point.call.service == name then return point.call end
  end
end

---@param rig Rig
---@param result Trial
---@param name string a participant whose state is wrong
---@param all Change[]
---@return string place
---@return string why
local function blame_state(rig, result, name, all)
  local subject, changes = rig.subject, {}
  for _, change in ipairs(all) do
    changes[#changes + 1] = change.call.service == name and change or nil
  end
  local breach, participant = breach_of(changes), rig.models[name]
  if not participant then return place_of(subject), "its `output` has changed" end
  if breach then
    local cause = participant.barrier and "its barrier does not cover this; see `undoes`"
      or "it has no barrier"
    return subject:locate(participant.place, subject.settings.participants),
      ("participant '%s' %s: %s"):format(name, breach, cause)
  end
  local step = find_suspect(changes, result.status == "completed" and result or nil)
  if step and not subject:step_at(step).has.compensate then
    return place_of(subject, step),
      ("step '%s' changes '%s', and has no compensator"):format(step, name)
  elseif step and not result.undone[step] then
    return place_of(subject, step, "action"),
      ("step '%s' failed as if it had changed nothing, so it was not compensated"):format(step)
  elseif step then
    local why = has_swallowed(result, changes, step, "compensate")
        and "swallowed the failure of its call, so it counted as done"
      or ("does not take back what its action did to '%s'%s"):format(
        name,
        last_call(result, step, "compensate") and "" or "; it made no call"
      )
    return place_of(subject, step, "compensate"), ("the compensator of '%s' %s"):format(step, why)
  end
  local call = find_struck(result, name) or changes[1] and changes[#changes].call
  if not call then
    return place_of(subject),
      ("'%s' is not as it should be, and no step has called it"):format(name)
  end
  local phase = last_call(result, call.step, "probe") and "probe" or call.phase
  local why = phase == "probe" and "answered that its action had happened"
    or has_swallowed(result, changes, call.step, phase) and "swallowed the failure of its call, so it counted as done"
    or ("did not do to '%s' what it does with no faults"):format(name)
  local who = phase == "action" and "step" or ("the %s of"):format(ROLES[phase])
  return place_of(subject, call.step, phase), ("%s '%s' %s"):format(who, call.step, why)
end

---@param folder string
---@param message string that may begin with a file and line
---@param fallback string
---@return string place
---@return string rest
local function split_place(folder, message, fallback)
  local place, rest = message:match "^([^\n:]+:%d+): (.*)$"
  return place and (folder .. "/" .. place):gsub("^%./", "") or fallback, rest or message
end

---@alias Explainer fun(rig: Rig, result: Trial, objection: Objection, changes: Change[]): string, string, string

---Each gives a title, a place, and why.
---@type table<string, Explainer>
local EXPLAINERS = {}

function EXPLAINERS.bug(rig, result)
  local bug, subject = result.bug, rig.subject
  if bug.participant then
    local title = ("participant '%s' raises a Lua error"):format(bug.participant.name)
    return title, split_place(subject.settings.participants, bug.message, subject.path)
  end
  local place, why =
    split_place(subject.folder, bug.message, place_of(subject, bug.step, bug.phase))
  if bug.phase == "compensate" and not result.succeeded[bug.step] and why:find "nil" then
    why = why .. "; a compensator gets no result when its action's outcome is unknown"
  end
  local who = bug.phase and ("the %s of '%s'"):format(ROLES[bug.phase], bug.step)
    or ("'%s'"):format(bug.step or subject.script.name)
  return who .. " raises a Lua error", place, why
end

function EXPLAINERS.unrouted(rig, result)
  local call = result.unrouted
  return ("participant '%s' gets a call that it has no route for"):format(call.service),
    place_of(rig.subject, call.step, call.phase),
    ("%s %s"):format(call.method, call.target)
end

function EXPLAINERS.refused_webhook(rig, result)
  local refused = result.refused
  return ("a webhook of '%s' to %s is not taken"):format(refused.participant.name, refused.target),
    split_place(rig.subject.folder, refused.why, rig.subject.folder .. "/hooks")
end

function EXPLAINERS.changed_request(rig, result)
  local first, second = result.changed.first, result.changed.second
  return ("the %s of '%s' sends another request when it is tried again"):format(
    ROLES[first.phase],
    first.step
  ),
    place_of(rig.subject, first.step, first.phase),
    ("first %s, then %s; what a step writes must depend on ctx alone"):format(
      trial.describe_request(first),
      trial.describe_request(second)
    )
end

function EXPLAINERS.stuck(rig, result)
  local letter = result.letter
  return ("the %s of '%s' stays a dead letter with no fault left"):format(
    ROLES[letter.phase],
    letter.step
  ),
    place_of(rig.subject, letter.step, letter.phase),
    views.describe_failure(letter)
end

function EXPLAINERS.endless(rig, result)
  local last
  for _, point in ipairs(result.points) do
    last = point.step or last
  end
  local step = last and rig.subject:step_at(last)
  local signals = step and step.shape.signals
  local why = signals
      and ("'%s' waits for %s; send that from an example's `signals`, or with --signal"):format(
        last,
        table.concat(signals, " or ")
      )
    or ("it was still going after %d turns, last at '%s'"):format(result.turns, last)
  return "the run never ends", place_of(rig.subject, last), why
end

function EXPLAINERS.invariant(rig, _, objection)
  local subject = rig.subject
  return "the invariant does not hold",
    split_place(subject.folder, objection.words, subject:locate(subject.judges.invariant))
end

function EXPLAINERS.carried_state(rig, result, objection)
  local calls = {}
  for _, point in ipairs(result.points) do
    calls[#calls + 1] = point.call
  end
  local call = calls[objection.position] or {}
  return "a run depends on the runs before it",
    place_of(rig.subject, call.step, call.phase),
    objection.words
end

for check, title in pairs {
  compensated = "a rolled-back run leaves %s changed",
  completed = "a completed run leaves %s other than one with no faults does",
} do
  EXPLAINERS[check] = function(rig, result, objection, changes)
    local subject, wrong = rig.subject, names.sorted(objection.differences)
    local listed = wrong[1] and "'" .. table.concat(wrong, "', '") .. "'" or "the state"
    if not objection.words then
      return title:format(listed), blame_state(rig, result, wrong[1], changes)
    end
    return title:format(listed),
      split_place(subject.folder, objection.words, subject:locate(subject.judges[check]))
  end
end

---Runs a schedule again, and watches each call's effect.
---@param judge Judge
---@param schedule Fault[]
---@return Trial
---@return fun(objection: Objection): string, string, string # gives a title, a place, and why
function blame.replay(judge, schedule)
  local changes = {}
  local result = judge:try(schedule, { watcher = watcher(judge.rig, changes) })
  return result,
    function(objection) return EXPLAINERS[objection.check](judge.rig, result, objection, changes) end
end

return blame

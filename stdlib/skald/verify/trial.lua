-- One run of a saga under one schedule of faults, to its end. When a step is parked, the faults that
-- have struck are healed and it is replayed, as an operator would.

local faults = require "skald.faults"
local json = require "skald.json"
local requests = require "skald.toolkit.requests"
local rig_module = require "skald.rig"
local signals = require "skald.verify.signals"
local subject = require "skald.rig.subject"

local trial = {}

local OPERATOR_MS = 1000
local MOST_ATTEMPTS = 100 -- under a lasting fault, for a step that would retry for ever
local MOST_TURNS, TURNS_BETWEEN_LOOKS = 2000000, 4096

---@class Point somewhere that a fault could strike
---@field kind "call"|"commit"|"step"|"work"|"webhook"
---@field number integer? of a job or webhook
---@field commit integer?
---@field step string?
---@field call SimCall?
---@field at integer? when a call left
---@field overlaps boolean? another step's call left at about the same time
---@field is_struck boolean?
---@field is_repeat boolean? a pending step asks once more, under the number of its last attempt

---@class Aside what a notification or a detached step did, which no rollback takes back
---@field call SimCall
---@field before string JSON
---@field after string

---@class Trial
---@field case Case
---@field schedule Fault[]
---@field id string?
---@field runs string[] the ids of the run and its descendants
---@field status "completed"|"compensated"|nil
---@field output string? JSON
---@field lost string? a variable whose value a crash has lost
---@field points Point[]
---@field first_free integer the first point after the last that was struck
---@field bug { message: string, step: string?, phase: string?, participant: Model? }?
---@field changed { first: SimCall, second: SimCall }? two requests under one key
---@field letter SimEvent? that stays, though the faults are healed
---@field failures table<string, string> by step: the kind of each failure that did not stop the run
---@field reached table<string, boolean> by step
---@field succeeded table<string, boolean> likewise
---@field undone table<string, boolean> likewise
---@field states table<string, string>
---@field asides Aside[]
---@field refused { participant: Model, target: string, why: string }? a webhook
---@field unrouted SimCall? one for which its participant has no route
---@field turns integer
---@field is_cut boolean? it was told to stop
---@field refusal string? of the start or a signal

---What must be the same each time that a call is sent. Its key may be the script's own.
---@param call SimCall
---@return string
function trial.describe_request(call)
  return ("%s %s %s%s"):format(
    call.method,
    call.plain_target or call.target,
    call.plain_body or call.body or "",
    call.own_key and " with the key " .. call.own_key or ""
  )
end

local HARMLESS = { unavailable = true, rejected = true, conflict = true }

---Notes a write that comes again as another request. A function's first call is the same call even
---under another key, unless it had no effect.
---@param result Trial
---@param firsts table<string, SimCall>
---@param call SimCall
local function compare_with_first(result, firsts, call)
  local opening = call.number == 1 and call.phase .. call.step
  local first = firsts[call.identity] or opening and firsts[opening] or call
  firsts[call.identity] = first
  if opening then firsts[opening] = call.fault and not HARMLESS[call.fault] and call or nil end
  if first ~= call and trial.describe_request(first) ~= trial.describe_request(call) then
    result.changed = result.changed or { first = first, second = call }
  end
end

---@param result Trial
---@param point Point
local function add_point(result, point)
  result.points[#result.points + 1] = point
  if point.is_struck then result.first_free = #result.points + 1 end
end

---Drops the lasting faults that have struck.
---@param rig Rig
---@param result Trial
local function heal(rig, result)
  local kept = {}
  for _, fault in ipairs(rig.faults) do
    local has_struck = false
    for _, point in ipairs(fault.lasting and result.points or {}) do
      has_struck = has_struck or point.call and faults.has_struck(fault, point.call)
    end
    kept[#kept + 1] = not has_struck and fault or nil
  end
  rig:set_faults(kept)
  rig:release()
end

---@param rig Rig
---@param result Trial
---@return fun(call: SimCall)
local function call_watcher(rig, result)
  local firsts, struck, attempts, last = {}, {}, {}, nil
  return function(call)
    if not call.step then return end
    local is_new_fault = call.fault ~= nil
      and not (struck[call.phase .. call.step] == call.fault and call.attempt > 1)
    local point =
      { kind = "call", step = call.step, call = call, at = rig:now(), is_struck = is_new_fault }
    if last and last.step ~= call.step and point.at - last.at < 5 then
      point.overlaps, last.overlaps = true, true
    end
    point.is_repeat = attempts[call.identity] == call.attempt
    last, attempts[call.identity] = point, call.attempt
    add_point(result, point)
    if call.fault then struck[call.phase .. call.step] = call.fault end
    if call.fault and call.attempt == MOST_ATTEMPTS then
      rig:after(0, function() heal(rig, result) end)
    end
    if call.writes and call.phase ~= "probe" then compare_with_first(result, firsts, call) end
  end
end

---@param result Trial
---@param step string
---@param after integer a point
---@return boolean # whether it has made a call since then, and the latest had a fault
local function was_struck(result, step, after)
  for i = #result.points, after + 1, -1 do
    local call = result.points[i].call
    if call and call.step == step then return call.fault ~= nil end
  end
  return false
end

---@param rig Rig
---@param result Trial
---@param replays table<string, { count: integer, point: integer }> by letter
---@param event SimEvent
local function replay_letter(rig, result, replays, event)
  local letter = event.id .. event.phase .. event.path
  local before = replays[letter] or { count = 0, point = 0 }
  replays[letter] = { count = before.count + 1, point = #result.points }
  if before.count >= #result.schedule and not was_struck(result, event.step, before.point) then
    result.letter = result.letter or event
    return
  end
  rig:after(OPERATOR_MS, function()
    heal(rig, result)
    rig:send {
      method = "POST",
      target = ("/v1/runs/%s/retry"):format(event.id),
      body = json.encode { by = "verify", step = event.path },
    }
  end)
end

---@param result Trial
---@param step string
local function reach(result, step)
  local is_struck = false
  for _, fault in ipairs(result.schedule) do
    is_struck = is_struck or (faults.OF_RUNS[fault.fault] or not fault.call) and fault.step == step
  end
  result.reached[step] = true
  add_point(result, { kind = "step", step = step, is_struck = is_struck })
end

---@param rig Rig
---@param result Trial
---@param sender SignalSender
---@return fun(event: SimEvent)
local function event_watcher(rig, result, sender)
  local replays = {}
  return function(event)
    local kind, is_root = event.type, event.id == result.id
    local fails_child = kind == "rollback_started" and not is_root and event.code ~= "parent"
    if kind == "run_started" then
      result.id, result.runs[#result.runs + 1] = result.id or event.id, event.id
    elseif is_root and (kind == "run_completed" or kind == "run_compensated") then
      result.status, result.output = kind:sub(5), event.output
    elseif kind == "step_parked" then
      replay_letter(rig, result, replays, event)
    elseif event.step and (kind == "node_failed" or fails_child) then
      result.failures[event.step] = event.kind
    elseif event.phase == "compensate" and event.step then
      result.undone[event.step] = true
    elseif kind == "attempt_succeeded" and event.phase == "action" then
      result.succeeded[event.step] = true
    end
    if event.kind == "bug" then result.bug = result.bug or event end
    if event.kind == "timeout" and event.step then sender:release(event.step) end
    if kind == "note_sent" and event.note == "start" then sender:send(event.run, event.step) end
    if rig_module.opens_step(event) and not result.reached[event.step] then
      reach(result, event.step)
    end
  end
end

---@param _ SimCall
---@param handle fun(): integer, string
local function deliver_plainly(_, handle) return handle() end

---@param rig Rig
---@param result Trial
---@param inner Watcher
---@return fun(call: SimCall, handle: function): integer, string
local function delivery_watcher(rig, result, inner)
  return function(call, handle)
    local participant = rig.subject:is_aside(call) and rig.models[call.service]
    local before = participant and participant:state()
    local status, body = (inner.deliver or deliver_plainly)(call, handle)
    result.asides[#result.asides + 1] = before
        and { call = call, before = before, after = participant:state() }
      or nil
    return status, body
  end
end

---@param rig Rig
---@param result Trial
---@param sender SignalSender
---@param inner Watcher
---@return Watcher
local function watch(rig, result, sender, inner)
  return {
    call = call_watcher(rig, result),
    event = event_watcher(rig, result, sender),
    deliver = delivery_watcher(rig, result, inner),
    work = inner.work,
    job = function(kind, number, is_struck)
      add_point(result, { kind = kind, number = number, is_struck = is_struck })
    end,
    refusal = function(participant, target, why)
      result.refused = result.refused or { participant = participant, target = target, why = why }
    end,
    commit = function(number, has_crashed)
      add_point(result, { kind = "commit", commit = number, is_struck = has_crashed })
    end,
    bug = function(participant, message)
      result.bug = result.bug or { message = message, participant = participant }
    end,
    unrouted = function(call) result.unrouted = result.unrouted or call end,
  }
end

---@param rig Rig
---@param result Trial
---@param sender SignalSender
local function start(rig, result, sender)
  local case = result.case
  local input, key = subject.numbered(case.input, 1), subject.numbered(case.key or "example", 1)
  rig:send(requests.start({ name = rig.subject.script.name }, input, key), function(status, reply)
    if status < 300 then return sender:send(result.id) end
    result.refusal = json.decode(reply).detail
  end)
end

---@class TrialOptions
---@field seed integer
---@field keeps_residue boolean?
---@field later integer?
---@field most_turns integer?
---@field must_stop? fun(): boolean
---@field watcher Watcher? its `deliver` and `work`

---@param rig Rig
---@param result Trial
---@param how TrialOptions
local function run_out(rig, result, how)
  local turns, most_turns = result.turns, how.most_turns or MOST_TURNS
  while
    turns < most_turns
    and not (result.letter or result.refused or result.is_cut)
    and rig:step()
  do
    turns = turns + 1
    if turns % TURNS_BETWEEN_LOOKS == 0 and how.must_stop then result.is_cut = how.must_stop() end
  end
  result.turns = turns
end

---@param rig Rig
---@param case Case
---@param schedule Fault[]
---@param how TrialOptions
---@return Trial
function trial.run(rig, case, schedule, how)
  ---@type Trial
  local result = {
    case = case,
    schedule = schedule,
    runs = {},
    points = {},
    first_free = 1,
    failures = {},
    reached = {},
    succeeded = {},
    undone = {},
    asides = {},
    turns = 0,
  }
  rig:reset(how)
  rig:set_faults(schedule)
  local sender = signals.sender(rig, result)
  rig.watcher = watch(rig, result, sender, how.watcher or {})
  rig.is_hasty = #schedule > 1 -- what loading alone can change shows with one crash
  start(rig, result, sender)
  run_out(rig, result, how)
  rig:release()
  sender:release()
  run_out(rig, result, how)
  for _ in ipairs(schedule) do -- what comes late may set going what a further fault holds back
    if rig:release_jobs() then run_out(rig, result, how) end
  end
  result.states, result.lost = rig:states(), rig.lost
  for _, participant in pairs(rig.models) do
    if participant.has_misled then return trial.run(rig, case, schedule, how) end
  end
  return result
end

return trial

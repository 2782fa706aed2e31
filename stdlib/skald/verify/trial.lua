-- One run of a saga under one schedule of faults, to its end. When a step is parked, the faults that
-- have struck are healed and it is replayed, as an operator would.

local faults = require "skald.faults"
local json = require "skald.json"
local rig_module = require "skald.rig"
local subject = require "skald.rig.subject"
local url = require "skald.url"

local trial = {}

local OPERATOR_MS = 1000
local MOST_ATTEMPTS = 100 -- under a lasting fault, for a step that would retry for ever
local MOST_TURNS = 2000000

---@class Point somewhere that a fault could strike
---@field kind "call"|"commit"|"step"
---@field commit integer?
---@field step string?
---@field call SimCall?
---@field at integer? when a call left
---@field overlaps boolean? another step's call left at about the same time
---@field is_struck boolean?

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
---@field turns integer
---@field refusal string? of the start or a signal

---What must be the same each time that a call is sent. Its key may be the script's own.
---@param call SimCall
---@return string
function trial.describe_request(call)
  local own_key = call.head:match "%zIdempotency%-Key: ([^%z]*)"
  return ("%s %s %s%s"):format(
    call.method,
    call.target,
    call.body or "",
    own_key and " with the key " .. own_key or ""
  )
end

---@param rig Rig
---@param result Trial
---@return Watcher
local function watch(rig, result)
  local watcher, points, by_key, struck, replays, last_call = {}, result.points, {}, {}, {}, nil

  ---@param point Point
  local function add(point)
    points[#points + 1] = point
    if point.is_struck then result.first_free = #points + 1 end
  end

  local function heal()
    local kept = {}
    for _, fault in ipairs(rig.faults) do
      kept[#kept + 1] = not (fault.lasting and struck[fault.phase .. fault.step]) and fault or nil
    end
    rig:set_faults(kept)
    rig:release()
  end

  function watcher.call(call)
    if not call.step then return end
    local is_new_fault = call.fault ~= nil
      and not (struck[call.phase .. call.step] == call.fault and call.attempt > 1)
    local point =
      { kind = "call", step = call.step, call = call, at = rig:now(), is_struck = is_new_fault }
    if last_call and last_call.step ~= call.step and point.at - last_call.at < 5 then
      point.overlaps, last_call.overlaps = true, true
    end
    last_call = point
    add(point)
    if call.fault then struck[call.phase .. call.step] = call.fault end
    if call.fault and call.attempt == MOST_ATTEMPTS then rig:after(0, heal) end
    if not call.writes or call.phase == "probe" then return end
    local first = by_key[call.identity] or call
    by_key[call.identity] = first
    if first ~= call and trial.describe_request(first) ~= trial.describe_request(call) then
      result.changed = result.changed or { first = first, second = call }
    end
  end

  function watcher.commit(number, has_crashed)
    add { kind = "commit", commit = number, is_struck = has_crashed }
  end

  function watcher.bug(participant, message)
    result.bug = result.bug or { message = message, participant = participant }
  end

  ---@param event SimEvent
  local function on_parked(event)
    local letter = event.id .. event.phase .. event.path
    replays[letter] = (replays[letter] or 0) + 1
    if replays[letter] > #result.schedule then
      result.letter = result.letter or event
      return
    end
    rig:after(OPERATOR_MS, function()
      heal()
      rig:send {
        method = "POST",
        target = ("/v1/runs/%s/retry"):format(event.id),
        body = json.encode { by = "verify", step = event.path },
      }
    end)
  end

  function watcher.event(event)
    local kind, is_root = event.type, event.id == result.id
    if kind == "run_started" then
      result.id, result.runs[#result.runs + 1] = result.id or event.id, event.id
    elseif is_root and (kind == "run_completed" or kind == "run_compensated") then
      result.status, result.output = kind:sub(5), event.output
    elseif kind == "step_parked" then
      on_parked(event)
    elseif
      event.step
      and (
        kind == "node_failed"
        or kind == "rollback_started" and not is_root and event.code ~= "parent"
      )
    then
      result.failures[event.step] = event.kind
    elseif event.phase == "compensate" and event.step then
      result.undone[event.step] = true
    elseif kind == "attempt_succeeded" and event.phase == "action" then
      result.succeeded[event.step] = true
    end
    if event.kind == "bug" then result.bug = result.bug or event end
    if kind == "note_sent" and event.note == "start" and watcher.child then watcher.child(event) end
    if rig_module.opens_step(event) and not result.reached[event.step] then
      local is_struck = false
      for _, fault in ipairs(result.schedule) do
        is_struck = is_struck or faults.OF_RUNS[fault.fault] and fault.step == event.step
      end
      result.reached[event.step] = true
      add { kind = "step", step = event.step, is_struck = is_struck }
    end
  end

  return watcher
end

---@param rig Rig
---@param result Trial
---@param id string
---@param to string? the step whose child it is
local function send_signals(rig, result, id, to)
  for number, signal in ipairs(result.case.signals) do
    local request = signal.to == to
      and {
        method = "POST",
        target = ("/v1/runs/%s/signals/%s"):format(id, url.escape(signal.name)),
        key = "signal " .. number,
        body = json.encode(signal.payload == nil and {} or signal.payload),
      }
    local function answered(status, reply)
      if status == 404 then
        return rig:after(OPERATOR_MS // 100, function() rig:send(request, answered) end)
      end
      result.refusal = result.refusal or status == 422 and json.decode(reply).detail or nil
    end
    if request then rig:after(signal.after or 0, function() rig:send(request, answered) end) end
  end
end

---@param rig Rig
---@param result Trial
local function start(rig, result)
  local case = result.case
  rig:send({
    method = "POST",
    target = ("/v1/sagas/%s/runs"):format(url.escape(rig.subject.script.name)),
    key = url.quoted_key(subject.numbered(case.key or "example", 1)),
    body = subject.numbered(case.input, 1),
  }, function(status, reply)
    if status < 300 then return send_signals(rig, result, result.id) end
    result.refusal = json.decode(reply).detail
  end)
end

---@param rig Rig
---@param result Trial
---@param most_turns integer
local function run_out(rig, result, most_turns)
  local turns = result.turns
  while turns < most_turns and not result.letter and rig:step() do
    turns = turns + 1
  end
  result.turns = turns
end

---@class TrialOptions
---@field seed integer
---@field keeps_residue boolean?
---@field later integer?
---@field most_turns integer?
---@field watcher Watcher? with further members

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
    turns = 0,
  }
  rig:reset(how)
  rig:set_faults(schedule)
  rig.watcher = setmetatable(watch(rig, result), { __index = how.watcher })
  function rig.watcher.child(event) send_signals(rig, result, event.run, event.step) end
  start(rig, result)
  run_out(rig, result, how.most_turns or MOST_TURNS)
  rig:release()
  run_out(rig, result, how.most_turns or MOST_TURNS)
  result.states, result.lost = rig:states(), rig.lost
  for _, participant in pairs(rig.models) do
    if participant.has_misled then return trial.run(rig, case, schedule, how) end
  end
  return result
end

return trial

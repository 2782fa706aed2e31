-- Tells a run's journal as lines that a person can follow. `run` prints them live, `show` afterwards.

local style = require "skald.toolkit.style"
local text = require "skald.text"
local views = require "skald.toolkit.views"

local story = {}

---@class Story
---@field open table<string, table> by step: the event that began what it is now doing
---@field is_queued boolean? for a lock
---@field failed table<string, string> by step: the kind of its latest failed attempt
local Story = {}
Story.__index = Story

---@return Story
function story.new() return setmetatable({ open = {}, failed = {} }, Story) end

local MARKS = {
  ok = { "green", "✓" },
  undone = { "yellow", "↩" },
  retry = { "yellow", "↻" },
  failed = { "red", "✗" },
  stuck = { "red", "!" },
  unknown = { "magenta", "?" },
  rollback = { "yellow", "«" },
  sleep = { "cyan", "z" },
  waiting = { "cyan", "…" },
  pending = { "cyan", "…" },
  late = { "red", "!" },
  callback = { "cyan", "←" },
  signal = { "cyan", "←" },
  held = { "magenta", "‖" },
  probe = { "cyan", "?" },
  confirm = { "green", "✓" },
  detached = { "dim", "→" },
  paused = { "magenta", "▸" },
  migrated = { "magenta", "*" },
  operator = { "magenta", "*" },
  skipped = { "dim", "-" },
  choice = { "cyan", "◇" },
  child = { "cyan", "↳" },
  lock = { "cyan", "#" },
  log = { "dim", "·" },
  label = { "dim", "=" },
  slow = { "yellow", "~" },
}

local ROLES = { compensate = " (compensator)", confirm = " (confirm)", probe = " (probe)" }

---@param word string
---@param event table
---@param note string?
---@param quiet boolean? the note is a detail
---@return string
local function line(word, event, note, quiet)
  local colour, symbol = table.unpack(MARKS[word])
  local mark = style.paint(colour, (style.width and symbol .. " " or "") .. ("%-8s"):format(word))
  local role = not (word == "undone" or word == event.phase) and ROLES[event.phase] or ""
  local step = style.paint("bold", event.step or "the run") .. role
  return mark .. " " .. step .. (note and "  " .. style.paint(quiet and "dim" or nil, note) or "")
end

---@param from string
---@param to string
---@return string
local function between(from, to) return style.duration(math.max(text.time(to) - text.time(from), 0)) end

---@param event table
---@return string ...
local function traceback_lines(event)
  local lines = {}
  for i, frame in ipairs(event.detail and event.detail.traceback or {}) do
    lines[i] = (" "):rep(11) .. style.paint("dim", frame)
  end
  return table.unpack(lines)
end

---@param detail table? a stepped attempt's last call
---@return string ...
local function exchange_lines(detail)
  if not detail then return end
  local request, reply = detail.request, detail.reply or {}
  local function indented(words) return (" "):rep(11) .. style.paint("dim", style.plain(words, 200)) end
  return indented(
    ("> %s %s %s %s"):format(request.service, request.method, request.path, request.body or "")
  ),
    indented(("< %s %s"):format(reply.status or "no reply", reply.body or ""))
end

---Each gets an event, the one that began its attempt or sleep, and whether an attempt's line has
---told of its failure. It returns lines.
---@type table<string, fun(event: table, began: table?, is_told: boolean): string?, ...>
local TELLERS = {}

function TELLERS.attempt_succeeded(event, began)
  if event.phase == "probe" then
    return line(
      "probe",
      event,
      event.result ~= nil and "the action did happen" or "the action is not seen so far"
    )
  end
  local word = ({ compensate = "undone", confirm = "confirm" })[event.phase] or "ok"
  return line(word, event, began and between(began.at, event.at), true),
    exchange_lines(event.detail)
end

function TELLERS.attempt_deferred(event)
  return line("waiting", event, "for a callback, up to " .. between(event.at, event.wake_at))
end

function TELLERS.attempt_pending(event)
  local cues = { event.every_ms and "every " .. style.duration(event.every_ms) }
  cues[#cues + 1] = event.signal and ("at the signal '%s'"):format(event.signal)
  local note = "asked again %s, up to %s"
  return line(
    "pending",
    event,
    note:format(table.concat(cues, " and "), between(event.at, event.wake_at))
  ),
    exchange_lines(event.detail)
end

function TELLERS.step_nudged(event)
  if not event.signal then return line("callback", event, "has news", true) end
end

function TELLERS.signal_late(event)
  return line(
    "late",
    event,
    ("'%s' from hook '%s' is for what has been rolled back"):format(event.signal, event.by)
  )
end

function TELLERS.callback_received(event)
  return line("callback", event, event.kind and "no" or "yes", true)
end

function TELLERS.callback_ignored(event)
  return line("callback", event, "late or repeated, so it changes nothing")
end

function TELLERS.attempt_held(event)
  local cause = event.kind and "; " .. views.describe_failure(event) or ""
  return line("held", event, ("service '%s' is paused or failing%s"):format(event.service, cause))
end

function TELLERS.step_paused(event) return line("paused", event, "is next", true) end

function TELLERS.run_migrated(event)
  return line(
    "migrated",
    event,
    ("to version %s by %s%s"):format(
      event.version,
      event.by,
      event.reason and ": " .. event.reason or ""
    )
  )
end

function TELLERS.step_detached(event)
  return line("detached", event, "the run does not wait for it", true)
end

for kind, deed in pairs {
  step_retried = "retried",
  step_skipped = "skipped",
  cancel_requested = "cancelled",
  compensate_requested = "taken back",
} do
  TELLERS[kind] = function(event)
    if not event.by then return line("retry", event, "is redriven") end
    return line(
      "operator",
      event,
      ("%s by %s%s"):format(deed, event.by, event.reason and ": " .. event.reason or "")
    )
  end
end

function TELLERS.attempt_failed(event)
  local note = views.describe_failure(event)
  if event.wake_at then
    note = ("%s; again in %s"):format(note, between(event.at, event.wake_at))
  end
  return line(event.wake_at and "retry" or "failed", event, note), traceback_lines(event)
end

function TELLERS.attempt_interrupted(event)
  return line("unknown", event, "the engine stopped during this attempt")
end

function TELLERS.logged(event) return line("log", event, event.message) end

function TELLERS.sleep_started(event)
  return line("sleep", event, between(event.at, event.wake_at), true)
end

function TELLERS.sleep_ended(event) return line("ok", event) end

function TELLERS.wait_started(event)
  return line(
    "waiting",
    event,
    "for a signal" .. (event.wake_at and ", up to " .. between(event.at, event.wake_at) or "")
  )
end

function TELLERS.signal_received(event)
  return line("signal", event, event.signal .. (event.by and ", from hook " .. event.by or ""))
end

function TELLERS.signal_consumed(event) return line("ok", event, event.signal, true) end

function TELLERS.step_parked(event, _, is_told)
  local fate = event.wake_at and "tried again in " .. between(event.at, event.wake_at)
    or "left to an operator"
  local cause = not is_told and "; " .. views.describe_failure(event) or ""
  local note = ("a dead letter, %s%s%s"):format(
    fate,
    event.degraded and "; the rest goes on" or "",
    cause
  )
  return line("stuck", event, note), traceback_lines(event)
end

function TELLERS.rollback_started(event, _, is_told)
  local scope = event.scope and (event.scope == event.step and "it" or event.scope) .. " alone"
  local fate = (", so %s is taken back"):format(scope or "the run")
  local note = is_told and "failed" .. fate
    or views.describe_failure(event) .. (scope and fate or "")
  return line("rollback", event, note, is_told), traceback_lines(event)
end

TELLERS.node_failed = TELLERS.rollback_started

function TELLERS.visit_ordered(event)
  if event.wake_at then
    return line("retry", { step = event.step }, "in " .. between(event.at, event.wake_at))
  end
end

function TELLERS.labelled(event)
  return line("label", event, event.label .. "=" .. event.value, true)
end

function TELLERS.run_slow(event) return line("slow", event, event.message) end

function TELLERS.step_overruled(event) return line("failed", event, "after all: " .. event.message) end

function TELLERS.node_passed(event) return line("skipped", event) end

function TELLERS.node_routed(event)
  if not event.step:find "%]$" then return line("choice", event, event.child, true) end
end

function TELLERS.note_sent(event)
  if event.note == "start" then
    return line("child", event, event.saga .. " " .. event.run, true)
  end
  if event.note == "retry" then
    return line("operator", event, "its child is retried by " .. event.by)
  end
  if event.unconfirmed then return line("waiting", event, "for its parent to confirm it") end
end

function TELLERS.note_received(event)
  if event.note == "stuck" then
    return line("stuck", event, "in its child: " .. views.describe_failure(event))
  end
end

function TELLERS.lock_requested(event)
  return line("lock", event, ("queues for '%s'"):format(event.lock), true)
end

function TELLERS.lock_taken(event) return line("lock", event, "has its turn", true) end

function TELLERS.listener_failed(event)
  return line("failed", event, "in a listener: " .. views.describe_failure(event)),
    traceback_lines(event)
end

-- These say nothing about whether their step is under way.
local INCIDENTAL = {}
for kind in
  ([[run_started logged callback_received callback_ignored note_received pivot_reached
  listener_failed step_nudged visit_ordered step_overruled labelled run_slow]]):gmatch "%S+"
do
  INCIDENTAL[kind] = true
end

local GO_ON = { attempt_started = true, attempt_held = true, wait_started = true, note_sent = true }

---@param path string
---@param scope string?
---@return boolean
local function is_within(path, scope)
  return not scope
    or path:sub(1, #scope) == scope and path:find("^[.[]", #scope + 1) ~= nil
    or path == scope
end

---@param event table
---@return string[]
function Story:tell(event)
  local teller, began = TELLERS[event.type], self.open[event.step]
  if event.step and not INCIDENTAL[event.type] then
    self.open[event.step] = (GO_ON[event.type] or event.wake_at) and event or nil
  end
  if event.type == "rollback_started" or event.type == "node_failed" then
    for step, latest in pairs(self.open) do
      if latest.type ~= "attempt_started" and is_within(step, event.scope) then
        self.open[step] = nil
      end
    end
  end
  if event.type:find "^lock_" then self.is_queued = event.type == "lock_requested" end
  local is_told = event.kind ~= nil and self.failed[event.step] == event.kind
  if event.type == "attempt_failed" and event.phase ~= "probe" then
    self.failed[event.step] = event.kind
  end
  return teller and { teller(event, began, is_told) } or {}
end

---@return boolean
function Story:has_open_attempt()
  for _, latest in pairs(self.open) do
    if latest.type == "attempt_started" then return true end
  end
  return false
end

---@param run table
---@return string
function story.ending(run)
  local status =
    style.paint(style.STATUS_COLOURS[run.status], run.status .. (run.slow and " (slow)" or ""))
  return views.present(run.ended_at)
      and ("%s in %s"):format(status, between(run.created_at, run.ended_at))
    or status
end

return story

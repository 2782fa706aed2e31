-- skald verify: searches for a schedule of faults under which a saga goes wrong, or replays one.

local arguments = require "skald.cli.arguments"
local exit = require "skald.toolkit.exit"
local faults = require "skald.faults"
local json = require "skald.json"
local judge = require "skald.verify.judge"
local options = require "skald.options"
local printing = require "skald.verify.printing"
local report = require "skald.verify.report"
local rig_module = require "skald.rig"
local search = require "skald.verify.search"
local settings = require "skald.toolkit.settings"
local stubs = require "skald.rig.stubs"
local style = require "skald.toolkit.style"
local subject_module = require "skald.rig.subject"
local system = require "skald.system"
local text = require "skald.text"

local command = {}

local DEFAULT_LIMIT_MS, DEFAULT_RANDOM, FRAME_MS = 10000, 500, 100

---A Lua participant goes before canned replies.
---@param rig Rig
local function use_canned_replies(rig)
  local subject, canned = rig.subject, {}
  for _, name in ipairs(subject:services()) do
    if not (rig.models[name] or subject.canned[name]) then
      exit.usage(
        "service '%s' has no Lua participant; give --participants DIR,"
          .. ' or stand in for it in the saga: canned = { %s = { ["*"] = {} } }',
        name,
        name:find "^[%a_][%w_]*$" and name or ("[%q]"):format(name)
      )
    end
    canned[name] = not rig.models[name] and stubs.new(subject.canned[name]) or nil
  end
  function rig.stand_in(call)
    local reply = canned[call.service] and canned[call.service]:find(call)
    if reply ~= nil then return 200, json.encode(reply) end
  end
end

---@param subject Subject
---@param given string JSON
---@return Fault[]
local function read_schedule(subject, given)
  local written, problem = json.decode(given)
  if problem then exit.usage("--schedule is not valid JSON: %s", problem) end
  local checked, schedule = pcall(options.list_of(faults.check), written, { label = "--schedule" })
  if not checked then exit.usage("%s", schedule) end
  for _, fault in ipairs(schedule) do
    subject:require_step(fault)
  end
  return schedule
end

---@param rig Rig
---@param cases Case[]
---@param flags Flags
---@return table
local function replay(rig, cases, flags)
  local told =
    report.replay(judge.new(rig, cases[1]), read_schedule(rig.subject, flags.schedule), flags)
  told.ok = not told.check
  if not flags.json then
    printing.print_replay(told)
    print(
      "\n"
        .. (told.ok and style.paint("green", "nothing is wrong") or style.paint("red", "1 finding"))
    )
  end
  return told
end

---@param quiet boolean?
---@return fun(found: Search): boolean
local function ticker(quiet)
  local drawn_at = text.now()
  return function(found)
    if text.now() - drawn_at < FRAME_MS then return false end
    local stage = found.stages[#found.stages]
    drawn_at = text.now()
    if not quiet then
      style.draw_line(("%s: %d tried, %d found"):format(stage.name, stage.tried, #found.findings))
    end
    return system.await_signal(0) ~= nil
  end
end

---@param rig Rig
---@param cases Case[]
---@param flags Flags
---@return table
local function explore(rig, cases, flags)
  local limit = arguments.duration(flags, "time") or DEFAULT_LIMIT_MS
  local found = search.run(rig, cases, {
    limit = limit,
    seed = arguments.count(flags, "seed", 0) or 1,
    random = arguments.count(flags, "random", 0) or DEFAULT_RANDOM,
    tick = ticker(flags.json),
  })
  local whole = report.of(found, flags, limit)
  if not flags.json then
    style.clear_line()
    printing.print(whole)
  end
  return whole
end

---@param flags Flags
---@param path string
---@return integer
---@return table
function command.verify(flags, path)
  flags.participants = flags.participants or flags.session and flags.session.flags.participants
  local subject <close> = subject_module.load(path, flags, settings.STAND_IN)
  local cases = subject:cases(flags)
  local rig <close> = rig_module.open(subject)
  use_canned_replies(rig)
  system.catch_signals()
  collectgarbage("generational", 1) -- nearly all of a trial dies with it, while still in the cache
  local outcome = (flags.schedule and replay or explore)(rig, cases, flags)
  if flags.json then style.print_json(json.encode(outcome)) end
  local signal = outcome.cut_by == "interrupt" and system.await_signal(0)
  return not outcome.ok and exit.FINDING or signal and 128 + signal or 0, outcome
end

return command

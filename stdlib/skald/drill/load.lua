-- Plays one scenario on a real engine: starts its runs at the wanted pace, follows them to their end,
-- and measures. Whatever happens, its faults are healed and its dead letters replayed before it returns.

local faults = require "skald.faults"
local json = require "skald.json"
local requests = require "skald.toolkit.requests"
local system = require "skald.system"
local text = require "skald.text"

local load = {}

local POLL_MS, SAMPLE_MS, MOST_SAMPLES = 10, 100, 60
local MOST_POLLED = 64 -- at a time, oldest first

---@class Pace
---@field runs integer?
---@field duration integer? for which runs are started
---@field concurrency integer?
---@field rate number? a second
---@field patience integer for the runs to end, after the last has started

---@class Ground where a drill is held
---@field client Session
---@field script Script
---@field pace Pace
---@field next_input fun(): string, string? JSON, and a business key
---@field signals { name: string, payload: any, after: integer?, to: string? }[]
---@field show fun(measure: Measure)
---@field is_playing boolean? runs are under way

---@class Measure
---@field scenario Scenario
---@field started integer
---@field ended table[] runs
---@field open table[] those under way, oldest first, each with `id` and `at`
---@field parked table[] those that are stuck, or queue behind one that is
---@field stuck integer how many of those there were when the faults were healed
---@field overdue integer how many were still under way by then
---@field letters table[] as they stood before the replay
---@field backlog { ms: integer, letters: integer }[]
---@field began integer
---@field ms integer
---@field injected integer
---@field strays integer calls that were still on their way at the end
---@field alerts_delivered integer
---@field is_interrupted boolean?

---@param ground Ground
---@param run table
local function send_due_signals(ground, run)
  for number, signal in ipairs(ground.signals) do
    local id = not signal.to and run.id or run.children[signal.to]
    if id and not run.signalled[number] and text.now() >= run.at + (signal.after or 0) then
      -- A run that is rolling back refuses it, and a child may be about to exist.
      local sent, refusal = pcall(
        ground.client.request,
        ground.client,
        requests.signal(id, signal.name, requests.payload(signal.payload))
      )
      if not sent and refusal.code == "bad_signal" then error(refusal, 0) end
      run.signalled[number] = sent or refusal.code ~= "unknown_run"
    end
  end
end

---@param ground Ground
---@param measure Measure
local function start_one(ground, measure)
  local input, key = ground.next_input()
  ground.client.flags.key, ground.is_playing = key, true
  local id = ground.client:start(
    ground.script,
    input,
    { rehearsal = measure.scenario.rehearsal and "true" or nil }
  ).id
  local run = { id = id, at = text.now(), signalled = {}, children = {} }
  measure.started, measure.open[#measure.open + 1] = measure.started + 1, run
  send_due_signals(ground, run)
end

---@param ground Ground
---@param measure Measure
---@return boolean
local function wants_more(ground, measure)
  local pace = ground.pace
  if measure.is_interrupted or pace.runs and measure.started >= pace.runs then return false end
  return not pace.duration or text.now() < measure.began + pace.duration
end

---@param ground Ground
---@param measure Measure
local function start_due(ground, measure)
  local pace = ground.pace
  for _ = 1, MOST_POLLED do
    local is_early = pace.rate
      and measure.started >= (text.now() - measure.began) * pace.rate / 1000 + 1 - 1e-9
    if is_early or #measure.open >= pace.concurrency or not wants_more(ground, measure) then
      return
    end
    start_one(ground, measure)
  end
end

---The database is dropped afterwards, so a run counts as under way until this is false.
---@param ground Ground
---@param run table
---@return boolean
local function has_detached_work(ground, run)
  for _, step in ipairs(run.steps) do
    if step.detached and step.status ~= "completed" then return true end
    local found, child = pcall(
      function() return step.child and ground.client:get("/v1/runs/" .. step.child) end
    )
    if found and child and has_detached_work(ground, child) then return true end
  end
  return false
end

---@param ground Ground
---@param measure Measure
---@param sets_aside boolean whether stuck runs stop counting as under way
---@return boolean # whether any has left
local function poll(ground, measure, sets_aside)
  local still, count = {}, #measure.open
  for i, run in ipairs(measure.open) do
    local seen = i <= MOST_POLLED and ground.client:get("/v1/runs/" .. run.id)
    local is_blocked = seen
      and (seen.status == "stuck" or measure.parked[1] and seen.lock and not seen.lock.held)
    for _, step in ipairs(seen and seen.steps or {}) do
      run.children[step.path] = step.child
    end
    if seen and seen.ended_at ~= json.null and not has_detached_work(ground, seen) then
      measure.ended[#measure.ended + 1] = seen
    else
      table.insert(sets_aside and is_blocked and measure.parked or still, run)
      send_due_signals(ground, run)
    end
  end
  measure.open = still
  return #still < count
end

---@param ground Ground
---@param measure Measure
---@param at_once boolean?
local function sample(ground, measure, at_once)
  local backlog, ms = measure.backlog, text.now() - measure.began
  if
    not at_once
    and backlog[1]
    and ms < backlog[#backlog].ms + math.max(SAMPLE_MS, ms // MOST_SAMPLES)
  then
    return
  end
  backlog[#backlog + 1] =
    { ms = ms, letters = ground.client:get("/v1/dead-letters", { limit = "1" }).total }
  ground.show(measure)
end

---For a moment, or until the oldest run has ended.
---@param ground Ground
---@param measure Measure
local function pause(ground, measure)
  local wait = ground.pace.rate and 1 or POLL_MS
  local oldest = measure.open[1]
    and ground.client:get("/v1/runs/" .. measure.open[1].id, { wait = wait .. "ms" })
  if not oldest or oldest.status == "stuck" or oldest.ended_at ~= json.null then
    system.await_signal(wait)
  end
end

---Goes on until `is_done`, or until nothing has been started for as long as the drill's patience.
---@param ground Ground
---@param measure Measure
---@param sets_aside boolean
---@param is_done fun(): boolean
local function drive(ground, measure, sets_aside, is_done)
  local waits_until, started = text.now() + ground.pace.patience, measure.started
  while not is_done() and text.now() < waits_until do
    if sets_aside then start_due(ground, measure) end
    if measure.started > started then
      waits_until, started = text.now() + ground.pace.patience, measure.started
    end
    local has_news = poll(ground, measure, sets_aside)
    sample(ground, measure)
    if not has_news then pause(ground, measure) end
    measure.is_interrupted = system.await_signal(0) ~= nil
    if measure.is_interrupted and (sets_aside or not measure.open[1]) then return end
  end
end

---@param ground Ground
---@param measure Measure
local function heal(ground, measure)
  local client = ground.client
  sample(ground, measure, true)
  measure.letters = client:get("/v1/dead-letters", { limit = "1000" }).dead_letters
  client:request(faults.request {})
  client:request { method = "POST", target = "/v1/faults/release" }
  if measure.letters[1] then
    client:act("/v1/dead-letters/replay", { by = "drill", rate = 1000 })
  end
  table.move(measure.parked, 1, #measure.parked, #measure.open + 1, measure.open)
  measure.stuck, measure.parked = #measure.parked, {}
end

---Sees out the runs that hooks have started. Those that do not end in time join the open ones.
---@param ground Ground
---@param measure Measure
---@param sagas string[]
---@return boolean # whether there were any to wait for
function load.await_started(ground, measure, sagas)
  local started = {
    scenario = measure.scenario,
    started = 0,
    ended = {},
    open = {},
    parked = {},
    backlog = {},
    began = text.now(),
  }
  for _, saga in ipairs(sagas) do
    for _, run in ipairs(ground.client:get("/v1/runs", { saga = saga, limit = "1000" }).runs) do
      local is_open = run.ended_at == json.null or has_detached_work(ground, run)
      started.open[#started.open + 1] = is_open
          and { id = run.id, at = math.huge, signalled = {}, children = {} }
        or nil
    end
  end
  local has_any = started.open[1] ~= nil
  drive(ground, started, false, function() return not started.open[1] end)
  table.move(started.open, 1, #started.open, #measure.open + 1, measure.open)
  return has_any
end

---@param ground Ground
---@param scenario Scenario
---@return Measure
function load.play(ground, scenario)
  local client = ground.client
  local before = client:request(faults.request(scenario.faults))
  local measure = {
    scenario = scenario,
    started = 0,
    ended = {},
    open = {},
    parked = {},
    backlog = {},
    began = text.now(),
  }
  drive(
    ground,
    measure,
    true,
    function() return not measure.open[1] and not wants_more(ground, measure) end
  )
  measure.overdue = #measure.open
  heal(ground, measure)
  drive(ground, measure, false, function() return not measure.open[1] end)
  measure.ms = text.now() - measure.began
  drive(ground, measure, false, function() return client:get("/v1/faults").strays == 0 end)
  sample(ground, measure, true)
  local after = client:get "/v1/faults"
  measure.strays = after.strays
  measure.injected, measure.alerts_delivered =
    after.injected - before.injected, after.alerts_delivered - before.alerts_delivered
  return measure
end

return load

-- The `flow` that a machine's `steer` gives its orders to, and the question that calls it.
-- docs/steering.md explains it, and interp/engine/steering.c is its other half.
--
-- A run's memory is the fold of what `steer` has saved. It stays in this Lua state between turns, and
-- is used again only if the engine has recorded exactly the turn that left it there.

local attempt = require "skald.attempt"
local failure = require "saga.failure"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"

local steering = {}

local KEPT_RUNS = 2048

-- A turn's answer is these entries, each ended by a NUL and empty where absent:
--   the type of the news, the changes to memory, the details
--   the ruling: effect, message
--   the verdict: status, output, failed visit, kind, code, message, redrive
--   for each order: visit, step, phase, delay, argument
local NOT_OVERRULED, NO_VERDICT = "\0\0", ("\0"):rep(7)

local NUMERALS = {}
for number = 1, 100 do
  NUMERALS[number] = tostring(number)
end

-- Of the turn under way; no two overlap. `changes` has a name, a key or false, and room for the value,
-- again and again.
local orders, changes = {}, {}

---@param list any[]
local function empty(list)
  for i = #list, 1, -1 do
    list[i] = nil
  end
end

---@class saga.Flow
---@field memory table
---@field visits integer how many there have been
---@field busy integer how many are under way
---@field package turn integer that it is ready for
---@field package machine saga.Node
---@field package steps table<string, saga.Node>
---@field package details string
---@field package verdict string?
---@field package ruling string
---@field package may_overrule boolean
---@field package just_ended integer? the visit of this turn's news
---@field package ordered table<integer, boolean>? the earlier visits that this turn has ordered
local Flow = {}
Flow.__index = Flow

---@type table<integer, saga.Flow>, table<integer, saga.Flow>, integer by the engine's state
local recent, older, recent_count = {}, {}, 0

function steering.forget_all()
  recent, older, recent_count = {}, {}, 0
end

---@param state integer
---@param flow saga.Flow
local function keep(state, flow)
  if recent_count == KEPT_RUNS then
    recent, older, recent_count = {}, recent, 0
  end
  recent[state], recent_count = flow, recent_count + 1
end

---@param state integer
---@return saga.Flow?
local function take(state)
  local flow = recent[state]
  if flow then
    recent[state], recent_count = nil, recent_count - 1
    return flow
  end
  flow, older[state] = older[state], nil
  return flow
end

-- Memory

---@return table
local function recall()
  local memory = {}
  for _, saving in ipairs(attempt.savings()) do
    local saved = json.decode(saving)
    for i = 1, #saved, 3 do
      local name, key, value = table.unpack(saved, i, i + 2)
      if value == json.null then value = nil end
      if key then
        memory[name] = memory[name] or {}
        memory[name][key] = value
      else
        memory[name] = value
      end
    end
  end
  return memory
end

---Stores memory[name], or only memory[name][key], as it is when this turn ends.
---@param name string
---@param key string|integer|nil
function Flow.save(_, name, key)
  local count = #changes
  key = key or false
  for i = count > 12 and count - 11 or 1, count, 3 do
    if changes[i + 1] == key and changes[i] == name then return end
  end
  changes[count + 1], changes[count + 2], changes[count + 3] = name, key, false
end

---@param flow saga.Flow
---@return string
local function encode_changes(flow)
  local memory = flow.memory
  for i = 1, #changes, 3 do
    local value, key = memory[changes[i]], changes[i + 1]
    if key and value ~= nil then value = value[key] end
    changes[i + 2] = value == nil and json.null or value
  end
  return changes[1] and json.encode(changes) or ""
end

-- Orders

local DELAY = { label = "the delay of a visit" }

---@param flow saga.Flow
---@param number integer
---@param name string empty unless the visit is new
---@param phase string empty for the action
---@param argument any
---@param after string|number|nil
local function order(flow, number, name, phase, argument, after)
  local delay = after and options.duration(after, DELAY) or ""
  local input = argument ~= nil and json.encode(argument) or ""
  orders[#orders + 1] = (NUMERALS[number] or number)
    .. "\0"
    .. name
    .. "\0"
    .. phase
    .. "\0"
    .. delay
    .. "\0"
    .. input
    .. "\0"
  flow.busy = flow.busy + 1
end

---@param name string
---@param argument any
---@param after string|number|nil
---@return integer number
function Flow:visit(name, argument, after)
  if not self.steps[name] then options.one_of(self.steps)(name, { label = "the step to visit" }) end
  self.visits = self.visits + 1
  order(self, self.visits, name, "", argument, after)
  return self.visits
end

---@param number integer
---@return string? step nil unless an earlier turn has ordered that visit
---@return boolean? is_out
function Flow:look_at(number)
  return attempt.look_at_visit(("%s[%s]"):format(self.machine.name, number))
end

---@param flow saga.Flow
---@param number any
---@return saga.Node
local function step_of(flow, number)
  local name, is_out = flow:look_at(number)
  flow.ordered = flow.ordered or {}
  if
    not name
    or math.type(number) ~= "integer"
    or flow.ordered[number]
    or is_out and number ~= flow.just_ended
  then
    error(("visit %s has not ended, or there is none"):format(options.show(number)), 0)
  end
  flow.ordered[number] = true
  if flow.steps[name].options.detach then
    error(("step '%s' is detached, so it is sent only once"):format(name), 0)
  end
  return flow.steps[name]
end

---@param number integer
---@param argument any nil keeps the one that it has
---@param after string|number|nil
function Flow:again(number, argument, after)
  step_of(self, number)
  order(self, number, "", "", argument, after)
end

---@param number integer
---@param argument any likewise
---@param after string|number|nil
function Flow:undo(number, argument, after)
  local step = step_of(self, number)
  if not step.options.compensate then
    error(("step '%s' has no compensator"):format(step.name), 0)
  end
  order(self, number, "", "compensate", argument, after)
end

-- Verdicts

---@param details any
function Flow:show(details) self.details = json.encode(details) end

---@param output any
function Flow:complete(output)
  if attempt.is_rolling_back() then error("a run that is rolling back cannot complete", 0) end
  self.verdict = "completed\0" .. (output ~= nil and json.encode(output) or "") .. ("\0"):rep(6)
end

---@type Checker
local function words(value) return (failure.clipped(tostring(value)):gsub("%z", " ")) end

local check_effect = options.one_of { none = true, unknown = true }

---Takes the visit of this turn's news, which has succeeded, for one that has failed.
---@param effect "none"|"unknown"
---@param message string
function Flow:overrule(effect, message)
  if not self.may_overrule then error("this news is not of a success, to be overruled", 0) end
  check_effect(effect, { label = "the effect" })
  self.ruling = names.entries { effect, words(message) }
end

local check_failure = options.record {
  kind = options.one_of(failure.CATCHABLE),
  code = words,
  message = words,
  visit = options.integer(1, math.maxinteger),
  redrive = options.timeout,
}

---@param flow saga.Flow
---@param status string
---@param given table?
local function give_up(flow, status, given)
  local checked = check_failure(given or {}, { label = "the failure" })
  local kind = checked.kind or "rejected"
  local code = checked.code ~= "" and checked.code or kind
  local message = checked.message ~= "" and checked.message or code
  flow.verdict =
    names.entries { status, "", checked.visit or "", kind, code, message, checked.redrive or "" }
end

---@param given table?
function Flow:fail(given) give_up(self, "compensated", given) end

---@param given table?
function Flow:park(given) give_up(self, "stuck", given) end

-- The question

---@class saga.News
---@field type "start"|"visit"|"rollback"|"retry"|"skip"
---@field data any an operator's
---@field visit integer?
---@field step string?
---@field phase "action"|"compensate"|nil
---@field effect "none"|"applied"|"unknown"|nil
---@field result any
---@field result_json string?
---@field failure saga.RunFailure?
local News = {}

---A result is decoded only if it is read.
---@param name string
---@return any
function News:__index(name)
  if name ~= "result" or not self.result_json then return nil end
  self.result = json.decode(self.result_json)
  return self.result
end

---@param kind string
---@param stored string? JSON
---@param visit integer? This and the rest come only with the end of a visit
---@param step string?
---@param phase string?
---@param effect string?
---@param failure_kind string?
---@param code string?
---@param message string?
---@return saga.News
local function as_news(kind, stored, visit, step, phase, effect, failure_kind, _, code, message)
  if not visit then return { type = kind, data = stored and json.decode(stored) } end
  local news = {
    type = kind,
    visit = visit,
    step = step,
    phase = phase,
    effect = effect,
    result_json = stored,
    failure = failure_kind and { kind = failure_kind, code = code, message = message },
  }
  return setmetatable(news, News)
end

---@param flow saga.Flow
local function check_answer(flow)
  local has_verdict = flow.verdict ~= nil
  if has_verdict == (flow.busy == 0) then return end
  options.refuse(
    options.inside(flow.machine.site, "steer"),
    has_verdict and "cannot end or park the run while a visit is under way"
      or "must order a visit, or else complete, fail or park the run"
  )
end

---@param machine saga.Node
---@return saga.Question
function steering.question(machine)
  local steps = {}
  for _, step in ipairs(machine.children) do
    steps[step.name] = step
  end

  local function take_turn(ctx, kind, state, turn, visits, busy, ...)
    local flow, news = take(state), as_news(kind, ...)
    if not flow or flow.turn ~= turn then
      flow = setmetatable({
        memory = recall(),
        machine = machine,
        steps = steps,
        visits = 0,
        busy = 0,
        turn = 0,
        details = "",
        just_ended = 0,
        ruling = "",
        may_overrule = false,
      }, Flow)
    end
    flow.visits, flow.busy, flow.just_ended, flow.ordered = visits, busy, news.visit, nil
    flow.details, flow.turn, flow.ruling = "", turn + 1, NOT_OVERRULED
    flow.may_overrule = news.visit and not (news.failure or steps[news.step].options.detach)
    empty(orders)
    empty(changes)
    machine.options.steer(ctx, news, flow)
    check_answer(flow)
    local answer = kind
      .. "\0"
      .. encode_changes(flow)
      .. "\0"
      .. flow.details
      .. "\0"
      .. flow.ruling
      .. (flow.verdict or NO_VERDICT)
      .. (orders[2] and table.concat(orders) or orders[1] or "")
    if not flow.verdict then keep(state, flow) end
    return answer
  end

  return function(ctx) return take_turn(ctx, attempt.news()) end
end

return steering

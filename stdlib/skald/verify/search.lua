-- Explores a saga's schedules of faults: every single one, every pair, then random longer ones.
--
-- A trial lists the points at which a further fault could strike. Trials are deterministic, so a
-- schedule with one more fault, at a later point, goes the same way up to there.

local blame = require "skald.verify.blame"
local judge_module = require "skald.verify.judge"
local text = require "skald.text"

local search = {}

local LONGEST_RANDOM, MOST_FINDINGS = 6, 10

local OF_READS = {
  { fault = "rejected" },
  { fault = "error" },
  { fault = "unavailable" },
  { fault = "timeout" },
  { fault = "error", lasting = true },
}
local OF_WRITES =
  { { fault = "reply_lost" }, { fault = "duplicate" }, { fault = "reply_lost", lasting = true } }
local OF_SECOND_PHASES = { { fault = "conflict" } }
local OF_ACTIONS = { { fault = "late", lasting = true } }
local OF_BRANCHES = { { fault = "slow", delay = 100 }, { fault = "slow", delay = 200 } }

---@param point Point
---@param options Fault[]
local function add_call_faults(point, options)
  local call = point.call
  -- A POST that is said to be `readonly` may write all the same.
  local writes = call.method ~= "GET" and call.phase ~= "probe"
  for _, kinds in ipairs {
    OF_READS,
    writes and OF_WRITES or {},
    writes and (call.phase == "action" and OF_ACTIONS or OF_SECOND_PHASES) or {},
    point.overlaps and OF_BRANCHES or {},
  } do
    for _, kind in ipairs(kinds) do
      options[#options + 1] = {
        fault = kind.fault,
        lasting = kind.lasting,
        delay = kind.delay,
        step = call.step,
        phase = call.phase,
        attempt = call.attempt,
        call = call.number,
      }
    end
  end
end

---@param point Point
---@param step Step
---@param may_stop boolean
---@param options Fault[]
local function add_step_faults(point, step, may_stop, options)
  may_stop = may_stop and not step.is_foreign
  options[#options + 1] = may_stop and { fault = "cancel", step = point.step } or nil
  options[#options + 1] = may_stop and step.deadline and { fault = "deadline", step = point.step }
    or nil
  options[#options + 1] = step.shape.signals
      and step.shape.times_out
      and { fault = "timeout", step = point.step, phase = "action", attempt = 1 }
    or nil
end

---The faults that could follow those of a trial.
---@param subject Subject
---@param result Trial
---@return Fault[]
local function next_faults(subject, result)
  local options, may_stop = {}, true
  for _, fault in ipairs(result.schedule) do
    may_stop = may_stop and fault.fault ~= "cancel" and fault.fault ~= "deadline"
  end
  for i = result.first_free, #result.points do
    local point = result.points[i]
    if point.kind == "commit" then
      options[#options + 1] = { fault = "crash", commit = point.commit }
      options[#options + 1] = { fault = "crash", commit = point.commit, stored = true }
    elseif point.kind == "call" and not point.call.fault and not point.is_repeat then
      add_call_faults(point, options)
    elseif point.number then
      options[#options + 1] = { fault = "late_" .. point.kind, number = point.number }
      options[#options + 1] = point.kind == "webhook"
          and { fault = "duplicate_webhook", number = point.number }
        or nil
    elseif point.kind == "step" then
      add_step_faults(point, subject:step_at(point.step), may_stop, options)
    end
  end
  return options
end

---@param schedule Fault[]
---@param fault Fault
---@return Fault[]
local function extended(schedule, fault)
  local longer = table.move(schedule, 1, #schedule, 1, {})
  longer[#longer + 1] = fault
  return longer
end

---@class Finding
---@field judge Judge
---@field schedule Fault[]
---@field objection Objection

---@class Stage
---@field name "single"|"pairs"|"random"
---@field tried integer
---@field is_whole boolean
---@field ms integer

---@class Search
---@field rig Rig
---@field judges Judge[]
---@field findings Finding[]
---@field unexplored table<Judge, boolean> those whose run is wrong with no faults
---@field stages Stage[]
---@field cut_by "time"|"findings"|"interrupt"|nil
---@field reached table<string, boolean> by step
---@field undone table<string, boolean>
---@field package seen table<string, boolean> signatures
---@field package ends_at integer
---@field package tick fun(search: Search): boolean? true to stop

---@param self Search
---@param judge Judge
---@param schedule Fault[]
---@param objection Objection
local function report(self, judge, schedule, objection)
  local cause = objection.signature
  if objection.differences then
    local _, explain = blame.replay(judge, schedule)
    cause = objection.check .. select(2, explain(objection))
  end
  local is_known = self.seen[cause]
  self.seen[cause], self.seen[objection.signature] = true, true
  if is_known then return end
  self.findings[#self.findings + 1] = { judge = judge, schedule = schedule, objection = objection }
  if #self.findings == MOST_FINDINGS then self.cut_by = "findings" end
end

---@param judge Judge
---@param schedule Fault[]
---@return Objection?
local function objection_to(judge, schedule)
  local result = judge:try(schedule)
  return not result.is_cut and judge:objection(result) or nil
end

---Drops each fault that a finding can do without.
---@param judge Judge
---@param schedule Fault[]
---@param objection Objection
---@return Fault[]
---@return Objection
local function shrink(judge, schedule, objection)
  for i = 1, #schedule > 1 and #schedule or 0 do
    local shorter = table.move(schedule, 1, #schedule, 1, {})
    table.remove(shorter, i)
    local still = objection_to(judge, shorter)
    if still then return shrink(judge, shorter, still) end
  end
  return schedule, objection
end

---@param self Search
---@param result Trial
local function note_coverage(self, result)
  for step in pairs(result.reached) do
    self.reached[step] = true
  end
  for step in pairs(result.undone) do
    self.undone[step] = true
  end
end

---@param self Search
---@return boolean
local function must_stop(self)
  if text.now() > self.ends_at then self.cut_by = self.cut_by or "time" end
  if self.tick(self) then self.cut_by = self.cut_by or "interrupt" end
  return self.cut_by ~= nil
end

---@param self Search
---@param judge Judge
---@param schedule Fault[]
---@return Trial? # unless it is wrong, or the search is over
local function try(self, judge, schedule)
  if must_stop(self) then return nil end
  local result = judge:try(schedule)
  local objection, stage = judge:objection(result), self.stages[#self.stages]
  if self.cut_by then return nil end
  stage.tried = stage.tried + 1
  note_coverage(self, result)
  if not objection then return result end
  if not self.seen[objection.signature] then
    report(self, judge, shrink(judge, schedule, objection))
    self.seen[objection.signature] = true
  end
end

---@alias Lead { judge: Judge, schedule: Fault[] } a schedule under which the saga is right

---@param self Search
---@param leads Lead[]
---@return Lead[] # those that are one fault longer
local function extend_all(self, leads)
  local longer = {}
  for _, lead in ipairs(leads) do
    if self.cut_by then break end
    for _, fault in ipairs(next_faults(self.rig.subject, lead.judge:try(lead.schedule))) do
      local schedule = extended(lead.schedule, fault)
      longer[#longer + 1] = try(self, lead.judge, schedule)
        and { judge = lead.judge, schedule = schedule }
    end
  end
  return longer
end

---Each walk goes on from a pair, one random fault at a time.
---@param self Search
---@param leads Lead[]
---@param count integer
local function wander(self, leads, count)
  local stage, walks = self.stages[#self.stages], 0
  while leads[1] and stage.tried < count and walks < 10 * count and not self.cut_by do
    local lead = leads[math.random(#leads)]
    local result = lead.judge:try(lead.schedule)
    while result and #result.schedule < LONGEST_RANDOM and stage.tried < count do
      local options = next_faults(self.rig.subject, result)
      -- Early ones are likelier, so that there is room for more.
      local fault = options[1] and options[math.random(math.random(#options))]
      result = fault and try(self, lead.judge, extended(result.schedule, fault))
    end
    walks = walks + 1
  end
end

---@generic T
---@param self Search
---@param name string
---@param work fun(self: Search, ...): T
---@param ... any
---@return T
local function in_stage(self, name, work, ...)
  local stage, began = { name = name, tried = 0 }, text.now()
  self.stages[#self.stages + 1] = stage
  local leads = work(self, ...)
  stage.ms, stage.is_whole = text.now() - began, not self.cut_by
  return leads
end

---@param self Search
---@param cases Case[]
---@return Lead[]
local function try_without_faults(self, cases)
  local leads = {}
  for i, case in ipairs(cases) do
    local judge = judge_module.new(self.rig, case, function() return must_stop(self) end)
    local objection = judge:objection(judge.baseline) or judge:check_second_run()
    if self.cut_by == "interrupt" then break end
    self.judges[i], self.unexplored[judge] = judge, objection and true
    note_coverage(self, judge.baseline)
    if objection then report(self, judge, {}, objection) end
    leads[#leads + 1] = not objection and { judge = judge, schedule = {} } or nil
  end
  return leads
end

---@param rig Rig
---@param cases Case[]
---@param how { limit: integer, seed: integer, random: integer, tick: fun(search: Search): boolean? }
---@return Search
function search.run(rig, cases, how)
  local self = {
    rig = rig,
    judges = {},
    findings = {},
    unexplored = {},
    stages = {},
    reached = {},
    undone = {},
    seen = {},
    ends_at = text.now() + how.limit,
    tick = how.tick,
  }
  math.randomseed(how.seed)
  local singles = in_stage(
    self,
    "single",
    function() return extend_all(self, try_without_faults(self, cases)) end
  )
  in_stage(self, "random", wander, in_stage(self, "pairs", extend_all, singles), how.random)
  for _, judge in ipairs(self.judges) do
    judge.must_stop = nil -- so that findings can be told
  end
  return self
end

return search

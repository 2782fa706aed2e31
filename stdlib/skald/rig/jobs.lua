-- The stored work of a rig's participants: runs each job when it is due, carries what it sends to the
-- engine, and plays the faults of jobs and webhooks.

local json = require "skald.json"

local jobs = {}

jobs.ENGINE_URL = "http://skald.test"

---@class JobRunner
---@field package rig Rig
---@field package counts table<string, integer> how many of each kind have come due
---@field package holding Model[]
local Runner = {}
Runner.__index = Runner

---@param rig Rig
---@return JobRunner
function jobs.runner(rig)
  return setmetatable({ rig = rig, counts = { work = 0, webhook = 0 }, holding = {} }, Runner)
end

---Whether it strikes the next job of that kind.
---@param self JobRunner
---@param what "late"|"duplicate"
---@param kind "work"|"webhook"
---@return boolean
local function strikes(self, what, kind)
  for _, fault in ipairs(self.rig.faults) do
    if fault.number == self.counts[kind] + 1 and fault.fault == what .. "_" .. kind then
      return true
    end
  end
  return false
end

---@param self JobRunner
---@param participant Model
---@param work Work
local function post(self, participant, work)
  local rig, target = self.rig, work.url:match "^%a+://[^/]*(.*)"
  if work.url ~= jobs.ENGINE_URL .. target then return participant:note_answer(work, 200) end
  rig:send(
    { method = "POST", target = target, body = work.body, head = work.head },
    function(status, reply)
      if work.kind and status >= 300 and rig.watcher.refusal then
        rig.watcher.refusal(
          participant,
          target,
          (json.decode(reply) or {}).detail or "it answered " .. status
        )
      end
      participant:note_answer(work, work.kind and status or 200)
    end
  )
end

---@param self JobRunner
---@param participant Model
---@param kind "work"|"webhook"
---@return boolean is_doubled
local function count(self, participant, kind)
  local is_held, is_doubled = strikes(self, "late", kind), strikes(self, "duplicate", kind)
  self.counts[kind] = self.counts[kind] + 1
  self.holding[#self.holding + 1] = is_held and participant or nil
  if self.rig.watcher.job then
    self.rig.watcher.job(kind, self.counts[kind], is_held or is_doubled)
  end
  return is_doubled
end

---@param self JobRunner
---@param participant Model
local function do_work(self, participant)
  local rig, work = self.rig, nil
  local held = (strikes(self, "late", "work") and "work " or "")
    .. (strikes(self, "late", "webhook") and "webhook" or "")
  local function run() work = participant:work(rig:wall_time(), held) end
  (rig.watcher.work or function() run() end)(participant, run)
  if work.bug and rig.watcher.bug then rig.watcher.bug(participant, work.bug) end
  if work.delay then self:wake(participant, work.delay) end
  local is_doubled = work.kind and count(self, participant, work.kind)
  for _ = 1, not work.url and 0 or is_doubled and 2 or 1 do
    post(self, participant, work)
  end
end

---@param participant Model
---@param delay integer
function Runner:wake(participant, delay)
  self.rig:after(delay, function() do_work(self, participant) end)
end

---@return boolean # whether any was held
function Runner:release()
  local was_holding = self.holding[1] ~= nil
  for i, participant in ipairs(self.holding) do
    participant:release()
    self:wake(participant, 0)
    self.holding[i] = nil
  end
  return was_holding
end

return jobs

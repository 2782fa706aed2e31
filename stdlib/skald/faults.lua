-- The vocabulary of faults, for verify, drill, specs and stepping. docs/faults.md explains each, and
-- bindings/http/faults.c makes those of calls happen.

local json = require "skald.json"
local options = require "skald.options"

local faults = {}

---@class Fault
---@field fault string
---@field step string? a path, or a pattern such as "lines[].reserve"; "ship/label" in a child
---@field phase string
---@field call integer? of its attempt; nil for each
---@field attempt integer
---@field lasting boolean? it also hits every later attempt, until it is healed
---@field times integer? that a duplicate arrives
---@field delay integer? of a slow call, in milliseconds
---@field number integer? of the job or webhook, in the order that they come due
---@field commit integer? the one that a crash falls before
---@field stored boolean? it falls just after that commit instead

---What happens to a call, as the end of a sentence about it.
faults.OF_CALLS = {
  rejected = "is refused with a 400",
  conflict = "is refused with a 412",
  error = "gets a 500",
  unavailable = "is never sent",
  timeout = "is lost on its way",
  reply_lost = "arrives, but its reply is lost",
  duplicate = "arrives more than once",
  late = "times out, and arrives later",
  slow = "is delayed",
}

---What happens to what a Lua participant has set going.
local OF_JOBS = {
  late_work = "the participants' job number %d is done late",
  late_webhook = "webhook number %d comes late",
  duplicate_webhook = "webhook number %d comes twice",
}

faults.OF_RUNS = { crash = true, cancel = true, deadline = true }
faults.WHILE_STEPPING = options.merge(faults.OF_CALLS, { bug = true })

local ROLES = {
  action = "the call of '%s'",
  compensate = "the compensation of '%s'",
  confirm = "the confirm of '%s'",
  probe = "the probe of '%s'",
}

local count = options.integer(1, 1 << 30)

local check_fields = options.record {
  fault = options.one_of(options.merge(faults.OF_CALLS, OF_JOBS, faults.OF_RUNS)),
  step = options.string,
  phase = options.one_of(ROLES),
  call = count,
  attempt = count,
  lasting = options.boolean,
  times = options.integer(2, 100),
  delay = options.timeout,
  commit = count,
  number = count,
  stored = options.boolean,
}

---As a user writes it.
---@type Checker
function faults.check(value, site)
  local fault = options.merge({ phase = "action", attempt = 1 }, check_fields(value, site))
  local needed = ({ crash = "commit", cancel = "step", deadline = "step" })[fault.fault]
    or OF_JOBS[fault.fault] and "number"
    or "fault"
  if not fault[needed] then options.refuse(site, "needs a `%s`", needed) end
  return fault
end

---The inverse of `check`.
---@param fault Fault
---@return table
function faults.as_written(fault)
  local written = options.merge(fault, { delay = fault.delay and fault.delay .. "ms" })
  if written.phase == "action" then written.phase = nil end
  if written.attempt == 1 then written.attempt = nil end
  return written
end

---@param fault Fault
---@param step string
---@return boolean
function faults.names_step(fault, step)
  return fault.step == nil or fault.step == step or fault.step == step:gsub("%[%d+%]", "[]")
end

---@param fault Fault
---@param call SimCall
---@return boolean
function faults.has_struck(fault, call)
  return call.fault == fault.fault
    and call.phase == fault.phase
    and faults.names_step(fault, call.step)
end

---@param list Fault[]
---@return Request # that makes those of calls the engine's rules
function faults.request(list)
  local rules = json.array()
  for _, fault in ipairs(list) do
    rules[#rules + 1] = faults.OF_CALLS[fault.fault] and fault or nil
  end
  return { method = "PUT", target = "/v1/faults", body = json.encode(rules) }
end

---@param fault Fault
---@param is_wait boolean? its step waits for a signal
---@return string
function faults.describe(fault, is_wait)
  if is_wait and fault.fault == "timeout" then
    return ("the signal for '%s' comes too late"):format(fault.step)
  end
  if fault.fault == "crash" then
    return ("the engine crashes just %s its commit %d"):format(
      fault.stored and "after" or "before",
      fault.commit
    )
  end
  if OF_JOBS[fault.fault] then return OF_JOBS[fault.fault]:format(fault.number) end
  if faults.OF_RUNS[fault.fault] then
    local what = fault.fault == "cancel" and "the run is cancelled" or "the deadline passes"
    return ("%s during '%s'"):format(what, fault.step)
  end
  local which = (fault.call or 1) > 1 and (" (number %d of its function)"):format(fault.call) or ""
  local when = fault.attempt > 1 and (fault.lasting and ", from attempt %d on" or ", in attempt %d")
    or fault.lasting and ", every time"
    or ""
  local subject = ROLES[fault.phase]:format(fault.step or "any step")
  return ("%s%s %s%s"):format(
    subject,
    which,
    faults.OF_CALLS[fault.fault],
    when:format(fault.attempt)
  )
end

return faults

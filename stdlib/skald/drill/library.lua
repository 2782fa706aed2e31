-- The scenarios that every drill has. All but the load are rehearsals, so they can leave nothing behind
-- that a right participant would keep.

local faults = require "skald.faults"
local style = require "skald.toolkit.style"

local library = {}

library.NAMES = { "rollback", "repeat", "late", "slow", "refused", "backlog", "load" }

---@param group string
---@param name string
---@param written table? a fault
---@param more table?
---@return Scenario
local function rehearsal(group, name, written, more)
  local scenario = more or {}
  scenario.group, scenario.name, scenario.rehearsal, scenario.expect =
    group, name, true, "compensated"
  scenario.faults = { written and faults.check(written, { label = name }) }
  return scenario
end

---It also shows which steps the input reaches.
---@return Scenario
function library.first() return rehearsal("rollback", "rollback from the end") end

---@param step string the first to be compensated
---@param delay integer
---@return Scenario[]
local function of_one_compensator(step, delay)
  local function on_the_way_back(fault, lasting)
    return { fault = fault, step = step, phase = "compensate", lasting = lasting }
  end
  local slow = on_the_way_back "slow"
  slow.delay = delay .. "ms"
  return {
    rehearsal(
      "slow",
      ("compensator of %s delayed by %s"):format(step, style.duration(delay)),
      slow
    ),
    rehearsal(
      "refused",
      ("compensator of %s refused"):format(step),
      on_the_way_back("rejected", true),
      { parks = true, is_manual = true }
    ),
    rehearsal(
      "backlog",
      ("compensator of %s keeps failing"):format(step),
      on_the_way_back("error", true),
      { parks = true }
    ),
  }
end

---@param calling Step[] those that the rehearsal has seen call, in order
---@param delay integer of a slow compensator
---@return Scenario[]
function library.others(calling, delay)
  local scenarios, late, last = {}, {}, nil
  for _, step in ipairs(calling) do
    local path = step.pattern
    scenarios[#scenarios + 1] = rehearsal(
      "rollback",
      "rollback from " .. path,
      { fault = "rejected", step = path, lasting = true }
    )
    if step.has.compensate then
      late[#late + 1] = rehearsal(
        "late",
        ("%s arrives after its compensation"):format(path),
        { fault = "late", step = path, lasting = true }
      )
      last = path
    end
  end
  for times = 2, last and 3 or 0 do
    local twice = { fault = "duplicate", phase = "compensate", times = times, lasting = true }
    scenarios[#scenarios + 1] =
      rehearsal("repeat", ("each compensation sent %d times"):format(times), twice)
  end
  for _, more in ipairs { late, last and of_one_compensator(last, delay) } do
    table.move(more, 1, #more, #scenarios + 1, scenarios)
  end
  return scenarios
end

---@return Scenario
function library.load() return { group = "load", name = "load", faults = {} } end

return library

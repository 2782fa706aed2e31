-- Seata machines on the simulated engine. A machine is a table, or the text of its file.

local json = require "skald.json"
local options = require "skald.options"
local world = require "spec.support.world"

local seata = {}

function seata.task(method, more)
  local task = { Type = "ServiceTask", ServiceName = "api", ServiceMethod = method }
  for name, value in pairs(more or {}) do
    task[name] = value
  end
  return task
end

-- Lua's tables have no order, so Status rules are given as a list: condition, status, and so on.
local function as_text(machine)
  if type(machine) == "string" then return machine end
  return (
    json.encode(machine):gsub('"Status":(%b[])', function(list)
      local rules, members = json.decode(list), {}
      for i = 1, #rules, 2 do
        members[#members + 1] = json.encode(rules[i]) .. ":" .. json.encode(rules[i + 1])
      end
      return '"Status":{' .. table.concat(members, ",") .. "}"
    end)
  )
end

-- The first state is A. `files` are further ones, by name.
function seata.bundle(states, files, top)
  local machine = type(states) == "string" and states
    or { Name = "test", StartState = "A", States = states }
  for name, value in pairs(top or {}) do
    machine[name] = value
  end
  local all = { ["main.json"] = as_text(machine) }
  for name, content in pairs(files or {}) do
    all[name] = as_text(content)
  end
  return json.encode { main = "main.json", files = all }
end

function seata.world(...)
  local w = world.new(false)
  w.bundles = { seata.bundle(...) }
  w:restart()
  return w
end

function seata.throws(class, more)
  local body = { exception = class, message = "thrown" }
  for name, value in pairs(more or {}) do
    body[name] = value
  end
  return { 500, body }
end

-- Such as "compensated UN/SU".
function seata.statuses(run)
  local compensation = run.details.compensation_status
  return ("%s %s%s"):format(
    run.status,
    run.details.status,
    compensation ~= json.null and "/" .. compensation or ""
  )
end

seata.BACK = { { Exceptions = { "java.lang.Throwable" }, Next = "Back" } }

-- A, B and C in a row, each with a compensation and a Catch. `changes` are by state.
function seata.abc(changes)
  local states = {
    Back = { Type = "CompensationTrigger", Next = "Fail" },
    Fail = { Type = "Fail", ErrorCode = "E1", Message = "failed" },
  }
  for name, next_state in pairs { A = "B", B = "C", C = "" } do
    states[name] = seata.task(name:lower(), {
      CompensateState = "Undo" .. name,
      Catch = seata.BACK,
      Next = next_state,
      Input = { "$.[x]" },
    })
    states["Undo" .. name] = seata.task("undo-" .. name:lower(), { Input = { "$.[x]" } })
  end
  for name, change in pairs(changes or {}) do
    states[name] = options.merge(states[name], change)
  end
  return states
end

function seata.acted(w, run, action, data)
  local answer, status = w:act(run.id, action, { data = data, reason = "a spec" })
  assert(status == 200, answer.detail)
  return w:settle(run.id)
end

return seata

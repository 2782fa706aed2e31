-- Seata's own engine tests, restated as data. They are not part of this repository, and run only where
-- they lie beside it, or in SEATA_CASES. Each is run plainly, and again with a restart after each action.

local json = require "skald.json"
local process = require "spec.support.process"
local seata = require "spec.support.seata"

local FOLDER = os.getenv "SEATA_CASES" or process.ROOT .. "/../shared/seata"

local function read(name)
  local file <close> = io.open(FOLDER .. "/" .. name)
  return file and file:read "a"
end

if not read "cases.json" then return end
local all = json.decode(read "cases.json")

local GROOVY = [[return { scripts = { ScriptState = function(variables)
  if variables.throwException then error "test" end
  return "hello " .. tostring(variables.inputA)
end } }]]

local function world_of(case)
  local files, text = {}, read(case.file)
  for i, name in ipairs(case.also_load or {}) do
    files[i .. ".json"] = read(name)
  end
  if text:find "groovy" then
    files[("lib/seata/%s.lua"):format(text:match '"Name"%s*:%s*"(.-)"')] = GROOVY
  end
  return seata.world(text, files)
end

local function at_path(value, path)
  for name in path:gmatch "[^.]+" do
    local index = name:match "^arg(%d)$"
    if type(value) ~= "table" then return nil end
    value = value[index and index + 1 or name]
  end
  return value
end

local function answer(case, call)
  local name = call.service .. "." .. call.path:sub(2)
  local how = (case.service_overrides or {})[name] or all.services[name]
  local throws = how.throws
  for path, wanted in pairs(how.throws_if or {}) do
    throws = tostring(at_path(call.json, path)) == wanted and throws
  end
  if throws then return seata.throws(throws) end
  local result = how.returns
  if type(result) == "string" then result = at_path(call.json, result) end
  return { 200, json.encode(result) }
end

local function context_of(w, id)
  local context = {}
  for _, event in ipairs(w:journal(id)) do
    local changes = event.type == "steered" and event.result or {}
    for i = 1, #changes, 3 do
      if changes[i] == "variables" then context[changes[i + 1]] = changes[i + 2] end
    end
  end
  return context
end

local function check(w, run, expected, calls)
  local details = run.details
  for name, value in pairs(expected) do
    if name == "calls" then
      assert.same(table.concat(value, " "), table.concat(calls, " "))
    elseif name == "has_exception" then
      assert.equal(value, details.exception ~= nil)
    elseif name == "context_has" or name == "context_equals" then
      for key, wanted in pairs(value) do
        local found = at_path(context_of(w, run.id), name == "context_has" and wanted or key)
        assert.is_true(name == "context_has" and found ~= nil or found == wanted)
      end
    else
      assert.equal(value, details[name] or json.null, name)
    end
  end
end

local function skald_status(details)
  if details.compensation_status == "SU" then return "compensated" end
  if details.compensation_status ~= json.null then return "stuck" end
  return ({ SU = "completed", FA = "compensated" })[details.status] or "stuck"
end

local function play(case, forgets)
  local w, id = world_of(case), nil
  w:on("*", function(call) return answer(case, call) end)
  for _, step in ipairs(case.steps) do
    local before = #w.calls
    if step.op == "start" then
      id = w:request("POST", "/v1/sagas/" .. case.machine .. "/runs", step.params).id
    else
      assert.equal(
        200,
        select(2, w:act(id, step.op == "forward" and "retry" or step.op, { data = step.params }))
      )
    end
    local run, calls = w:settle(id), {}
    for i = before + 1, #w.calls do
      calls[#calls + 1] = w.calls[i].service .. "." .. w.calls[i].path:sub(2)
    end
    check(w, run, step.asserted, calls)
    check(w, run, step.derived, calls)
    assert.equal(skald_status(run.details), run.status)
    if forgets then w:restart() end
  end
end

describe("Seata's case", function()
  for _, case in ipairs(all.cases) do
    it(case.id, function()
      play(case, false)
      play(case, true)
    end)
  end

  for _, case in ipairs(all.load_cases) do
    it(case.file, function()
      local loaded, problem = pcall(world_of, case)
      assert.equal(case.loads, loaded, tostring(problem))
      local words = {
        ["cycle with no exit"] = "cycle with no exit",
        ["unknown target state"] = "not a state",
        ["machine calls itself"] = "its own machine",
      }
      if not loaded then assert.matches(words[case.reason], problem) end
    end)
  end
end)

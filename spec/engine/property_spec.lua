-- Random trees under random faults and crashes, checked against what the participants saw.

local world = require "spec.support.world"

-- Returns the node's text, and adds its steps to `steps` with the steps that must precede each.
local function random_node(steps, before, depth)
  local name, roll = "n" .. steps.names, math.random(depth < 3 and 10 or 6)
  steps.names = steps.names + 1
  if roll == 1 then
    return ('saga.sleep "%s" { duration = %d }'):format(name, math.random(0, 3)), {}
  end
  if roll <= 6 then
    steps[#steps + 1] = { name = name, before = before }
    return ('simple("%s", { retries = %d })'):format(name, math.random(0, 3)), { name }
  end
  local ordered, texts, inside = roll <= 8, {}, {}
  for i = 1, math.random(3) do
    local preceding = ordered
        and table.move(inside, 1, #inside, #before + 1, { table.unpack(before) })
      or before
    local names
    texts[i], names = random_node(steps, preceding, depth + 1)
    table.move(names, 1, #names, #inside + 1, inside)
  end
  return ('saga.%s "%s" { %s }'):format(
    ordered and "sequence" or "parallel",
    name,
    table.concat(texts, ", ")
  ),
    inside
end

local function random_saga()
  local steps, texts, before = { names = 0 }, {}, {}
  for i = 1, 3 do
    local names
    texts[i], names = random_node(steps, { table.unpack(before) }, 0)
    table.move(names, 1, #names, #before + 1, before)
  end
  local patient = "defaults = { compensation = { retries = 1000 } }"
  return ('return saga "test" { %s, %s }'):format(patient, table.concat(texts, ", ")), steps
end

local function random_answer(call)
  local faults = { "lost", "unsent", 500, 429, not call.path:find "undo" and 400 or 503 }
  local answer = faults[math.random(22)] or 200
  return type(answer) == "string" and answer or { answer, delay = math.random(300) }
end

local function may_have_acted(call) return call.sent and call.status ~= 400 and call.status ~= 429 end

local function some(calls, test)
  for _, call in ipairs(calls) do
    if test(call) then return call end
  end
end

local function succeeded(call) return call.status == 200 end

local function check_step(w, step, run, disturbed)
  local actions, undos = w:calls_to("/" .. step.name), w:calls_to("/undo-" .. step.name)
  for _, calls in ipairs { actions, undos } do
    assert.is_nil(some(calls, function(call) return call.key ~= calls[1].key end), "one key")
  end
  if run.status == "completed" then
    assert(
      some(actions, succeeded) and not undos[1],
      "a completed run has done all and undone nothing"
    )
  elseif some(actions, may_have_acted) then
    assert(some(undos, succeeded), "what may have acted is compensated")
  elseif not disturbed then
    assert(not undos[1], "what cannot have acted is not compensated")
  end
  if undos[1] and actions[1] then
    assert(actions[#actions].at < undos[1].at, "no action after its compensator")
  end
  for _, name in ipairs(step.before) do
    local earlier, earlier_undo = w:calls_to("/" .. name), w:calls_to("/undo-" .. name)[1]
    if actions[1] then
      assert(
        succeeded(earlier[#earlier]) and earlier[#earlier].ends_at < actions[1].at,
        "forward order"
      )
    end
    if undos[1] and earlier_undo then
      assert(undos[#undos].ends_at < earlier_undo.at, "reverse order")
    end
  end
end

local function play(seed)
  math.randomseed(seed)
  local text, steps = random_saga()
  local w, disturbed = world.new(text, { seed = seed }), seed % 2 == 0
  w:on("*", random_answer)
  local id = w:start().id
  if disturbed then
    w.disk = function() return ({ "fails", "unconfirmed" })[math.random(25)] end
    for _ = 1, 4 do
      w:advance(math.random(600))
      w:restart()
    end
  end
  local run = w:settle(id)
  assert(run.status == "completed" or run.status == "compensated", run.status)
  for _, step in ipairs(steps) do
    check_step(w, step, run, disturbed)
  end
  return run.status
end

describe("random sagas", function()
  it("keep the guarantees under faults, failed commits and crashes", function()
    local ends = { completed = 0, compensated = 0 }
    for seed = 1, 300 do
      local passed, result = pcall(play, seed)
      assert(passed, ("seed %d: %s"):format(seed, result))
      ends[result] = ends[result] + 1
      collectgarbage()
    end
    assert.is_true(ends.completed > 50 and ends.compensated > 50)
  end)
end)

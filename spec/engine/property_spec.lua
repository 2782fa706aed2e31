-- Random nested sagas under random faults, cancels and crashes, checked against a simple model and
-- against what the participants saw.

local json = require "skald.json"
local random_saga = require "spec.support.random_saga"
local world = require "spec.support.world"

local function answering(seed)
  return function(call)
    local is_action = call.path == "/do"
    local passing = ({ "timeout", "unavailable", 429, not is_action and 503 or nil })[math.random(
      25
    )]
    local answer = passing or is_action and random_saga.fate(seed, call.step) or 200
    return type(answer) == "string" and answer
      or { answer, { path = call.step }, delay = math.random(300) }
  end
end

local function some(calls, test)
  for _, call in ipairs(calls) do
    if test(call) then return call end
  end
end

local function succeeded(call) return call.status == 200 end

local function may_have_acted(call) return call.sent and call.status ~= 400 and call.status ~= 429 end

-- Checks that each run's children have ended as their steps say, and notes the prefix of each.
local function follow_children(w, run, prefix, prefixes)
  prefixes[run.id] = prefix
  for _, step in ipairs(run.steps) do
    local child = step.child and w:settle(step.child)
    if child then
      assert.same({ id = run.id, step = step.path }, child.parent)
      local stands = step.status == "completed" or step.status == "confirmed"
      assert.equal(stands and "completed" or "compensated", child.status)
      follow_children(w, child, prefix .. step.path .. "/", prefixes)
    end
  end
  return prefixes
end

-- By step, and then by route. It checks that a call never changes and never shares its key.
local function sort_calls(w, prefixes, steps)
  local by_step, owners = {}, {}
  for _, step in ipairs(steps) do
    by_step[step.id] = { ["/do"] = {}, ["/undo"] = {}, ["/confirm"] = {} }
  end
  for _, call in ipairs(w.calls) do
    local id = prefixes[call.run] .. call.step
    local alike = assert(by_step[id], id .. " should not have been attempted")[call.path]
    alike[#alike + 1], owners[call.key] = call, owners[call.key] or alike
    assert(call.key == alike[1].key and owners[call.key] == alike, id .. " has its own one key")
    assert.equal(alike[1].body, call.body, id .. " always sees the same")
  end
  return by_step
end

local function check_outcome(step, calls, stands, disturbed)
  local actions, undos, confirms = calls["/do"], calls["/undo"], calls["/confirm"]
  assert.equal(
    stands and step.confirms,
    some(confirms, succeeded) ~= nil,
    step.id .. " is confirmed"
  )
  if stands then
    assert(some(actions, succeeded) and not undos[1], step.id .. " is done and not undone")
  elseif some(actions, may_have_acted) then
    assert(some(undos, succeeded), step.id .. " may have acted, so it is compensated")
  elseif not disturbed then
    assert(not undos[1], step.id .. " cannot have acted, so it is not compensated")
  end
  for _, call in ipairs { actions[1], undos[1] } do
    assert.equal(step.item or nil, call.json.item)
  end
  if undos[1] and actions[1] then
    local last = actions[#actions]
    assert(
      (disturbed and last.at or last.ends_at) < undos[1].at,
      step.id .. " is over before it is undone"
    )
  end
end

local function check_order(step, by_step)
  local action, undos = by_step[step.id]["/do"][1], by_step[step.id]["/undo"]
  for _, earlier in ipairs(action and step.before or {}) do
    local actions, earlier_undos = by_step[earlier.id]["/do"], by_step[earlier.id]["/undo"]
    local last, last_undo = actions[#actions], earlier_undos[#earlier_undos]
    if last_undo and last_undo.at < action.at then
      assert(
        earlier.is_undone and last_undo.ends_at < action.at,
        "an optional node is undone before what follows"
      )
    elseif last and (succeeded(last) or not earlier.is_undone) then
      assert(succeeded(last) and last.ends_at < action.at, "forward order")
      if undos[1] and last_undo then
        assert(undos[#undos].ends_at < earlier_undos[1].at, "reverse order")
      end
    end
  end
end

local function check_confirms_come_last(w)
  local first = w:calls_to("/confirm")[1]
  for _, call in ipairs(first and w.calls or {}) do
    assert(call.path == "/confirm" or call.at < first.at, "confirms come after all else")
  end
end

-- Returns whether a cancel may have been taken.
local function disturb(w, id, cancels)
  w.disk = function() return ({ "fails", "unconfirmed" })[math.random(25)] end
  local cancel_at, is_cancelled = cancels and math.random(5), false
  for round = 1, 5 do
    w:advance(math.random(600))
    w:restart()
    if round == cancel_at then is_cancelled = select(2, w:act(id, "cancel")) ~= 409 end
  end
  w.disk = nil
  return is_cancelled
end

local function play(seed)
  math.randomseed(seed)
  local family = { names = 0, texts = {}, confirms = seed % 3 == 0 }
  local saga, disturbed = random_saga.new(family, 0), seed % 2 == 0
  local completes, output, steps, signals = random_saga.model(saga, seed)
  local w = world.new(
    saga.text,
    { seed = seed, sagas = family.texts, breaker = { breaker_failures = 1000 } }
  )
  w:on("*", answering(seed))
  local id = w:start().id
  for _ = 1, signals do
    w:signal(id, "go")
  end
  local may_be_cancelled = disturbed and disturb(w, id, seed % 8 == 0)
  local run = w:settle(id)
  if may_be_cancelled and run.status == "compensated" then completes = false end
  assert.equal(completes and "completed" or "compensated", run.status)
  if completes then assert.equal(json.encode(output), json.encode(run.output)) end
  if completes and seed % 5 == 0 and not w:calls_to("/confirm")[1] then
    assert.equal(200, select(2, w:act(id, "compensate")))
    assert.equal("compensated", w:settle(id).status)
    run, completes = w:get(id), false
  end

  local by_step = sort_calls(w, follow_children(w, run, "", {}), steps)
  for _, step in ipairs(steps) do
    check_outcome(step, by_step[step.id], completes and not step.is_undone, disturbed)
    check_order(step, by_step)
  end
  check_confirms_come_last(w)
  return run.status
end

describe("random sagas", function()
  it("keep the guarantees under faults, cancels, failed commits and crashes", function()
    local ends, seeds = { completed = 0, compensated = 0 }, tonumber(os.getenv "SEEDS") or 300
    for seed = 1, seeds do
      local passed, result = pcall(play, seed)
      assert(
        passed,
        ("seed %d: %s"):format(seed, type(result) == "table" and result.message or result)
      )
      ends[result] = ends[result] + 1
      collectgarbage()
    end
    assert.is_true(ends.completed > seeds / 5 and ends.compensated > seeds / 5)
  end)
end)

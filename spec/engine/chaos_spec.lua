-- Random sagas with every step option, against a model participant with a barrier, under faults,
-- callbacks, crashes, pauses and operators. Once the faults heal, every run must end, with the
-- participant's books all done or all undone.

local world = require "spec.support.world"

local function random_step(steps, may_pivot)
  local name = "s" .. #steps + 1
  local step = { name = name }
  local parts = { ("retries = %d"):format(math.random(0, 2)) }
  local function maybe(one_in, text)
    local chosen = math.random(one_in) == 1
    parts[#parts + 1] = chosen and text or nil
    return chosen
  end
  steps[#steps + 1] = step
  maybe(3, ('probe = function() return api:get("/probe-%s").done end'):format(name))
  step.detached = maybe(8, ('detach = true, action = function() api:post "/%s" end'):format(name))
  if step.detached then return ('step "%s" { %s }'):format(name, table.concat(parts, ", ")) end
  step.confirms = maybe(5, ('confirm = function() api:post "/confirm-%s" end'):format(name))
  step.pivot = may_pivot and maybe(8, "pivot = true")
  maybe(3, "compensation = { degrade = true, retries = 0 }")
  return ('simple("%s", { %s })'):format(name, table.concat(parts, ", "))
end

local function random_saga()
  local steps, parts = {}, { 'defaults = { callback_timeout = "3s", timeout = "2s" }' }
  if math.random(3) == 1 then parts[2] = ("deadline = %d"):format(math.random(12)) end
  for i = 1, math.random(2, 4) do
    parts[#parts + 1] = math.random(3) > 1 and random_step(steps, true)
      or ('saga.parallel "p%d" { %s, %s }'):format(i, random_step(steps), random_step(steps))
  end
  return ('return saga "test" { %s, output = function() return 1 end }'):format(
    table.concat(parts, ", ")
  ),
    steps
end

-- Does a call's work, unless the barrier stops it.
local function work(books, call)
  local verb, name = call.path:match "^/(%a*)%-?(s%d+)$"
  local entry = books[call.headers["saga-run"] .. name] or {}
  books[call.headers["saga-run"] .. name] = entry
  if verb == "probe" then return entry.done end
  if verb == "" and not entry.undone then entry.done = true end
  if verb == "undo" then entry.undone = true end
  if verb == "confirm" then entry.confirmed = true end
end

local function participant(model)
  return function(call)
    local roll = model.healed and 20 or math.random(20)
    if roll <= 3 then return ({ "unavailable", 500, 400 })[roll] end
    if roll <= 6 and call.callback then
      model.queue[#model.queue + 1] = call
      return { 202, delay = math.random(100) }
    end
    local done = work(model.books, call)
    return roll <= 8 and "timeout" or { 200, { done = done }, delay = math.random(100) }
  end
end

local function call_back(w, model)
  local call = table.remove(model.queue, math.random(#model.queue))
  local entry = model.books[call.headers["saga-run"] .. call.path:match "s%d+$"]
  local refuses = not model.healed and not entry and math.random(4) == 1
  if refuses then -- for every copy of this request
    for i = #model.queue, 1, -1 do
      if model.queue[i].key == call.key then table.remove(model.queue, i) end
    end
    model.refused[call.key] = true
  elseif not model.refused[call.key] then
    work(model.books, call)
  end
  w:send("POST", call.callback, { ok = not model.refused[call.key] })
end

local function disturb(w, model, ids)
  local roll, id = math.random(12), ids[math.random(#ids)]
  if roll <= 5 and model.queue[1] then call_back(w, model) end
  if roll == 6 then w:restart() end
  if roll == 7 then w:send("POST", "/v1/runs/" .. id .. "/retry") end
  if roll == 8 and math.random(3) == 1 then w:send("POST", "/v1/runs/" .. id .. "/cancel") end
  if roll >= 10 then w:send("POST", "/v1/services/api/" .. (roll == 10 and "pause" or "resume")) end
end

local function check_run(run, steps, books)
  assert(
    run.status == "completed" or run.status == "compensated",
    run.status .. ": " .. world.steps(run)
  )
  for _, step in ipairs(run.steps) do
    assert(not step.status:find "ing$" and step.status ~= "held", world.steps(run))
  end
  for _, step in ipairs(steps) do
    local entry = books[run.id .. step.name] or {}
    if run.status == "completed" then
      assert(
        entry.done and not entry.undone and entry.confirmed == (step.confirms or nil),
        step.name .. " is not done"
      )
    else
      assert(
        not entry.confirmed and not (step.pivot and entry.done),
        step.name .. " is past the point of no return"
      )
      assert(step.detached or entry.undone or not entry.done, step.name .. " is not undone")
    end
  end
end

local function play(seed, ends)
  math.randomseed(seed)
  local text, steps = random_saga()
  local w = world.new(text, { seed = seed, breaker = { breaker_failures = 4 } })
  local model, ids = { books = {}, queue = {}, refused = {} }, {}
  local answer = participant(model)
  w:on(
    "*",
    function(call) return model.refused[call.key] and not model.healed and 400 or answer(call) end
  )
  for i = 1, 3 do
    ids[i] = w:start().id
  end
  w.disk = function() return ({ "fails", "unconfirmed" })[math.random(60)] end
  for _ = 1, 60 do
    w:advance(math.random(400))
    disturb(w, model, ids)
  end
  model.healed, w.disk = true, nil
  w:request("POST", "/v1/services/api/resume")
  while model.queue[1] do
    call_back(w, model)
  end
  for _ = 1, 3 do
    w:advance(2 * 3600 * 1000)
    w:request("POST", "/v1/dead-letters/replay?wait=1h")
  end
  assert.equal(0, w:letters().total)
  for _, id in ipairs(ids) do
    local run = w:get(id)
    check_run(run, steps, model.books)
    ends[run.status] = ends[run.status] + 1
  end
end

describe("random sagas with every step option", function()
  it("end with the books all done or all undone", function()
    local ends, seeds = { completed = 0, compensated = 0 }, tonumber(os.getenv "SEEDS") or 300
    for seed = 1, seeds do
      local passed, problem = pcall(play, seed, ends)
      assert(passed, ("seed %d: %s"):format(seed, problem))
      collectgarbage()
    end
    assert.is_true(ends.completed > seeds / 2 and ends.compensated > seeds / 2)
  end)
end)

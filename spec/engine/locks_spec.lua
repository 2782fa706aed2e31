local world = require "spec.support.world"

local LOCK = "lock = function(ctx) return ctx.input.lock end"

local function step(name)
  return ([[step %q { action = function(ctx) api:post("/" .. ctx.input.name) end,
    compensate = function(ctx) api:post("/undo-" .. ctx.input.name) end }]]):format(name)
end

local function new(more, settings)
  return world.new(
    ('return saga "test" { %s, %s, %s }'):format(LOCK, step "a", more or 'saga.wait "w" {}'),
    settings
  )
end

local function start(w, name, lock) return w:start({ name = name, lock = lock or "x" }).id end

local function trail(w)
  w:advance(5000)
  return w:trail()
end

describe("runs with the same lock", function()
  it("go one at a time, in order of arrival, across restarts; others do not wait", function()
    local w = new()
    local ids = { start(w, "1"), start(w, "2"), start(w, "3") }
    start(w, "other", "y")
    w:start { name = "free" }
    assert.equal("1 other free", trail(w))
    assert.same(
      { "waiting", { value = "x", held = false } },
      { w:get(ids[2]).status, w:get(ids[2]).lock }
    )
    w:signal(ids[3], "w")
    w:signal(ids[1], "w")
    w:restart()
    assert.equal("1 other free 2", trail(w))
    w:signal(ids[2], "w")
    assert.same({ "1 other free 2 3", "completed" }, { trail(w), w:get(ids[3]).status })
  end)

  it("may be of different sagas", function()
    local w = new(nil, { sagas = { ('return saga "other" { %s, %s }'):format(LOCK, step "a") } })
    local id = start(w, "1", 7)
    w:request("POST", "/v1/sagas/other/runs", { name = "2", lock = "7" })
    assert.equal("1", trail(w))
    w:signal(id, "w")
    assert.equal("1 2", trail(w))
  end)

  it("wait through a rollback, and while the holder is stuck", function()
    local w = new()
    local first = start(w, "1")
    start(w, "2")
    w:on("/undo-1", 400, 200)
    w:advance(100)
    w:act(first, "cancel")
    assert.equal("1 undo-1", trail(w))
    w:act(first, "retry")
    assert.equal("1 undo-1 undo-1 2", trail(w))
  end)

  it("leave the queue at a cancel or a deadline", function()
    local w = new 'deadline = "1m", step "p" { pivot = true, action = print }, saga.wait "w" {}'
    local first, second, third = start(w, "1"), start(w, "2"), start(w, "3")
    assert.equal("compensated", w:act(second, "cancel").status)
    w:advance(61000)
    assert.equal("deadline", w:get(third).failure.kind)
    start(w, "4")
    w:signal(first, "w")
    assert.equal("1 4", trail(w))
  end)

  it("queue again to be compensated", function()
    local w = new()
    local first, second = start(w, "1"), start(w, "2")
    w:signal(first, "w?wait=1m")
    assert.equal("compensating", w:act(first, "compensate").status)
    assert.equal("1 2", trail(w))
    w:signal(second, "w")
    assert.equal("1 2 undo-1", trail(w))
  end)

  it("are stuck after a minute in the queue to be compensated, until their turn comes", function()
    local w = new()
    local first, second = start(w, "1"), start(w, "2")
    w:signal(first, "w?wait=1m")
    local run = w:act(first, "compensate?wait=1h")
    assert.same({ "stuck", "lock_overdue" }, { run.status, w:letters().dead_letters[1].code })
    assert.same({ value = "x", holder = second }, w:request("GET", "/v1/runs/" .. first .. "/lock"))
    w:restart()
    w:signal(second, "w")
    assert.same(
      { "1 2 undo-1", "compensated", 0 },
      { trail(w), w:get(first).status, w:letters().total }
    )
  end)

  it("that wait for each other on the way back are visibly stuck, and a skip frees them", function()
    local w = new(
      'saga.child "k" { saga = "kid", input = function(ctx) return ctx.input.kid end }',
      { sagas = { ('return saga "kid" { %s, %s }'):format(LOCK, step "a") } }
    )
    local first = w:run { name = "1", lock = "x", kid = { name = "k1", lock = "y" } }
    local second = w:run { name = "2", lock = "y", kid = { name = "k2", lock = "x" } }
    w:send("POST", "/v1/runs/" .. first.id .. "/compensate")
    assert.equal("stuck", w:act(second.id, "compensate?wait=1h").status)
    w:act(first.steps[2].child, "skip", { reason = "a deadlock" })
    assert.equal("1 k1 2 k2 undo-k1 undo-1 undo-k2 undo-2", trail(w))
    assert.equal(4, #w:request("GET", "/v1/runs?status=compensated").runs)
  end)

  it("all get their turn, and never overlap, through failed commits and crashes", function()
    for seed = 1, 60 do
      math.randomseed(seed)
      local w = new(step "b", { seed = seed })
      for i = 1, 6 do
        start(w, tostring(i))
      end
      w.disk = function() return ({ "fails", "unconfirmed" })[math.random(8)] end
      for _ = 1, seed % 4 do
        w:advance(math.random(40))
        w:restart()
      end
      w:advance(120000)
      assert.equal(6, #w:request("GET", "/v1/runs?status=completed").runs, "seed " .. seed)
      for i = 2, #w.calls do
        local before, call = w.calls[i - 1], w.calls[i]
        assert.is_true(
          before.path == call.path or before.path < call.path and before.ends_at < call.at,
          "seed " .. seed
        )
      end
    end
  end)

  it("may be a parent and its children, which then go one at a time under it", function()
    local kid = ('return saga "kid" { %s, %s, simple("c", { confirm = print }) }'):format(
      LOCK,
      step "a"
    )
    local w = new(
      [[saga.each "l" { over = function() return { "k1", "k2" } end,
      saga.child "k" { saga = "kid", input = function(ctx) return { name = ctx.item, lock = "x" } end } }]],
      { sagas = { kid } }
    )
    local first = start(w, "1")
    start(w, "2")
    assert.same({ "1 k1 c k2 c 2 k1 c k2 c", "completed" }, { trail(w), w:get(first).status })
  end)
end)

describe("a lock's value", function()
  it("that is no text or whole number fails the run before its first step", function()
    local w = new()
    for _, value in ipairs { {}, 1.5, "", "a\nb", ("x"):rep(256) } do
      local failure = w:get(start(w, "1", value)).failure
      assert.matches(
        "saga 'test': lock must return a whole number, or 1 to 255 bytes",
        failure.message
      )
    end
    assert.equal("", trail(w))
  end)
end)

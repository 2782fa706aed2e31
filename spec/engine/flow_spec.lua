local json = require "skald.json"
local world = require "spec.support.world"

local THREE = [[return saga "test" { simple "a", simple "b", simple "c" }]]

describe("a sequence", function()
  it("runs its steps in order and gives the output", function()
    local w = world.new [[return saga "test" {
      simple "a",
      step "b" { action = function(ctx) return api:post("/b", { from = ctx.results.a.n }) end },
      output = function(ctx) return { sum = ctx.results.a.n + ctx.results.b.n + ctx.input.n } end }]]
    w:on("/a", { 200, { n = 1 } })
    w:on("/b", { 200, { n = 20 } })
    local run = w:run { n = 300 }
    assert.equal("completed", run.status)
    assert.same({ sum = 321 }, run.output)
    assert.equal(json.null, run.failure)
    assert.equal('{"from":1}', w.calls[2].body)
    assert.equal("a:completed b:completed", world.steps(run))
    assert.matches("^%x+%-%x+%-7%x+%-[89ab]%x+%-%x+$", run.id)
  end)

  it("compensates in reverse order and names the failure", function()
    local w = world.new(THREE)
    w:on("/c", { 402, { code = "no_funds", message = "余额不足" } })
    local run = w:run()
    assert.equal("a b c undo-b undo-a", w:trail())
    assert.equal("compensated", run.status)
    assert.same(
      { step = "c", kind = "rejected", code = "no_funds", message = "余额不足" },
      run.failure
    )
    assert.equal("a:compensated b:compensated c:failed", world.steps(run))
  end)

  it("passes over steps with no compensator", function()
    local w = world.new [[return saga "test" {
      simple "a", step "b" { action = function() api:post("/b") end }, simple "c" }]]
    w:on("/c", 400)
    assert.equal("a:compensated b:completed c:failed", world.steps(w:run()))
  end)

  it("rolls back when the output has a bug", function()
    local w = world.new [[return saga "test" { simple "a",
      output = function(ctx) return ctx.results.a.x.y end }]]
    local run = w:run()
    assert.equal("a undo-a", w:trail())
    assert.same({ "output", "bug" }, { run.failure.step, run.failure.kind })
    assert.matches("^test.lua:2: attempt to index", run.failure.message)
  end)

  it("commits once for each step and once more", function()
    local w = world.new(THREE)
    w:run()
    assert.equal(4, w.commits)
  end)

  it("commits the runs that are ready together as one", function()
    local w = world.new(THREE)
    for _ = 1, 50 do
      w:send("POST", "/v1/sagas/test/runs")
    end
    w:advance(1000)
    assert.same({ 150, 4 }, { #w.calls, w.commits })
  end)
end)

describe("parallel", function()
  local NESTED = [[return saga "test" {
    simple "first",
    saga.parallel "both" {
      saga.sequence "left" { simple "l1", simple "l2" },
      saga.sequence "right" { simple "r1", simple("r2", { backoff = "1h" }), simple "r3" } },
    simple "last" }]]

  local function only(w, path)
    assert.equal(1, #w:calls_to(path), path)
    return w:calls_to(path)[1]
  end

  it("starts its branches at once and waits for all", function()
    local w = world.new(NESTED)
    w:on("/l1", { 200, delay = 900 })
    local run = w:run()
    assert.equal("first l1 r1 r2 r3 l2 last", w:trail())
    assert.equal(only(w, "/l1").at, only(w, "/r1").at)
    assert.equal("both.left.l1", run.steps[2].path)
    assert.equal("both.right.r3", only(w, "/r3").headers["saga-step"])
  end)

  it("compensates branches side by side, each in reverse", function()
    local w = world.new(NESTED)
    w:on("/last", 400)
    w:on("/undo-l2", { 200, delay = 900 })
    w:run()
    assert.matches("last undo%-r3 undo%-l2 undo%-r2 undo%-r1 undo%-l1 undo%-first$", w:trail())
    assert.equal(only(w, "/undo-l2").at, only(w, "/undo-r3").at)
  end)

  it(
    "lets a sibling's open attempt settle before any compensator, and starts nothing new",
    function()
      local w = world.new(NESTED)
      w:on("/l1", { 200, delay = 5000 })
      w:on("/r2", 400)
      local run = w:run()
      assert.equal("first l1 r1 r2 undo-r1 undo-l1 undo-first", w:trail())
      assert.is_true(only(w, "/undo-r1").at > only(w, "/l1").ends_at)
      assert.equal("both.right.r2", run.failure.step)
    end
  )

  it("cuts a sibling's backoff short, and compensates it if it may have acted", function()
    local w = world.new(NESTED)
    w:on("/r2", 500)
    w:on("/l1", { 400, delay = 100 })
    local run = w:run()
    assert.equal("first l1 r1 r2 undo-r2 undo-r1 undo-first", w:trail())
    assert.same({ "both.left.l1", "rejected" }, { run.failure.step, run.failure.kind })
    assert.is_true(w:now() < 1000)
  end)

  it("does not retry a sibling that fails after the first failure", function()
    local w = world.new(NESTED)
    w:on("/l1", "timeout")
    w:on("/r1", 400)
    assert.equal("both.right.r1", w:run().failure.step)
    assert.equal("first l1 r1 undo-l1 undo-first", w:trail())
  end)
end)

describe("sleep", function()
  local NAP =
    [[return saga "test" { simple "a", saga.sleep "nap" { duration = "7d" }, simple "b" }]]

  it("waits, across restarts, and is not begun anew by them", function()
    local w = world.new(NAP)
    local id = w:start().id
    for _ = 1, 6 do
      w:advance(86400 * 1000)
      assert.equal("waiting", w:get(id).status)
      w:restart()
    end
    assert.equal("a:completed nap:waiting", world.steps(w:get(id)))
    w:await_call "/b"
    assert.near(7 * 86400 * 1000, w.calls[2].at, 50)
  end)

  it("takes its duration from a function, once", function()
    local w = world.new [[return saga "test" {
      saga.sleep "nap" { duration = function(ctx) ctx:log "asked"; return ctx.input.seconds end }, simple "b" }]]
    local id = w:start({ seconds = 90.5 }).id
    w:restart()
    w:await_call "/b"
    assert.near(90500, w.calls[1].at, 20)
    local asked = 0
    for _, event in ipairs(w:journal(id)) do
      asked = asked + (event.message == "asked" and 1 or 0)
    end
    assert.equal(1, asked)
  end)

  it("rolls back when that function gives no duration", function()
    local w = world.new [[return saga "test" { simple "a",
      saga.sleep "nap" { duration = function() return "soon" end } }]]
    local run = w:run()
    assert.equal("a undo-a", w:trail())
    assert.matches(
      "^test.lua:2: sleep 'nap': duration must be a duration .* not 'soon'",
      run.failure.message
    )
  end)

  it("ends when a sibling fails", function()
    local w = world.new [[return saga "test" {
      saga.parallel "p" { saga.sleep "nap" { duration = "7d" }, simple "a" } }]]
    w:on("/a", 400)
    local run = w:run()
    assert.same({ "compensated", "p.nap:cancelled p.a:failed" }, { run.status, world.steps(run) })
  end)

  it("holds no place among the active runs, and wakes more runs than may be active", function()
    local w = world.new(NAP, { limits = { active_runs = 10 } })
    for _ = 1, 600 do
      assert.equal("running", w:start().status)
      w:advance(10)
    end
    w:advance(6 * 86400 * 1000)
    w:restart()
    w:advance(2 * 86400 * 1000)
    assert.equal(600, #w:calls_to "/b")
  end)
end)

describe("the limit on active runs", function()
  it("refuses a start with 429 and stores nothing", function()
    local w = world.new(THREE, { limits = { active_runs = 2 } })
    w:on("/a", { 200, delay = 1000 })
    w:start()
    w:start()
    local problem, status = w:start()
    assert.same({ 429, "too_many_runs" }, { status, problem.code })
    w:advance(5000)
    assert.equal(2, #w:request("GET", "/v1/runs").runs)
  end)
end)

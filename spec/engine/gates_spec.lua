-- Breakers and pauses.

local world = require "spec.support.world"

local function shop(more)
  return world.new(
    ([[local other = saga.service "other"
    return saga "test" { %s
      step "a" { action = function() other:post "/a" end, compensate = function() other:post "/undo-a" end },
      step "b" { action = function(ctx) (ctx.input.elsewhere and other or api):post("/" .. (ctx.input.path or "b")) end,
                 compensate = function() api:post "/undo-b" end } }]]):format(more or ""),
    { limits = { active_runs = 200 } }
  )
end

local function start_many(w, count, input)
  for _ = 1, count do
    assert.is_string(w:start(input).id)
  end
end

local function count_with(w, status)
  return #w:request("GET", "/v1/runs?limit=1000&status=" .. status).runs
end

local function status_of_api(w) return w:request("GET", "/v1/services").services[1].status end

describe("a breaker", function()
  for name, answer in pairs { unsent = "unavailable", ["503"] = 503 } do
    it(("holds calls through an outage (%s), so that no run is refunded"):format(name), function()
      local w = shop()
      w:on("/b", answer)
      start_many(w, 600)
      w:advance(60000)
      assert.same({ "failing", 600 }, { status_of_api(w), count_with(w, "waiting") })
      assert.same({ "held", "api" }, {
        w:request("GET", "/v1/runs").runs[1].steps[2].status,
        w:request("GET", "/v1/runs").runs[1].steps[2].held_for,
      })
      assert.is_true(#w:calls_to "/b" < 70)
      assert.equal("completed", w:run({ elsewhere = true, path = "fine" }).status)
      w:on("/b", 200)
      w:advance(10000)
      assert.same(
        { "ok", 601, 0 },
        { status_of_api(w), count_with(w, "completed"), #w:calls_to "/undo-a" }
      )
      assert.same(
        { 1, "breaker_open", "ERROR", "api" },
        { #w.mail, w.mail[1].json.type, w.mail[1].json.level, w.mail[1].json.service }
      )
    end)
  end

  it(
    "holds them only up to their run's deadline, and a call that never left is not compensated",
    function()
      local w = shop 'deadline = "30s",'
      w:on("/b", "unavailable")
      start_many(w, 50)
      w:advance(31000)
      assert.same({ 50, 0 }, { count_with(w, "compensated"), #w:calls_to "/undo-b" })
      assert.equal("deadline", w:request("GET", "/v1/runs").runs[1].failure.kind)
    end
  )

  it(
    "holds a compensator for a minute, and then it is a dead letter that degrades and is redriven",
    function()
      local w = shop 'deadline = "30s", defaults = { compensation = { degrade = true } },'
      w:on("/b", 503)
      w:on("/undo-b", 503)
      start_many(w, 20)
      w:advance(85000)
      assert.equal(0, w:letters().total)
      w:advance(10000)
      assert.same(
        { 20, "breaker_open", 20 },
        { count_with(w, "stuck"), w:letters().causes[1].code, #w:calls_to "/undo-a" }
      )
      w:on("/undo-b", 200)
      w:advance(60000)
      assert.equal(20, count_with(w, "compensated"))
    end
  )

  it("lets held runs go on after a restart", function()
    local w = shop()
    w:on("/b", "unavailable")
    start_many(w, 50)
    w:advance(5000)
    w:on("/b", 200)
    w:restart()
    w:advance(1000)
    assert.equal(50, count_with(w, "completed"))
  end)

  it("is not opened by refusals, or by one run alone", function()
    local w = shop "defaults = { retries = 30 },"
    w:on("/b", 500)
    assert.equal("compensated", w:run().status)
    w:on("/b", 400)
    start_many(w, 50)
    w:advance(1000)
    assert.same({ "ok", 51 }, { status_of_api(w), count_with(w, "compensated") })
  end)

  it("is not kept open for ever by calls that always fail", function()
    local w = shop()
    w:on("/poison", 500)
    start_many(w, 60, { path = "poison" })
    w:advance(1000)
    assert.equal("completed", w:run().status)
    assert.is_true(w:now() < 7000)
  end)

  it("can be turned off", function()
    local w =
      world.new([[return saga "test" { simple "b" }]], { breaker = { breaker_failures = 0 } })
    w:on("/b", "unavailable")
    start_many(w, 50)
    w:advance(60000)
    assert.equal(50, count_with(w, "compensated"))
  end)
end)

describe("a pause", function()
  it("holds calls across restarts, spending nothing, until a resume", function()
    local w = shop "defaults = { retries = 0 },"
    local paused =
      w:request("POST", "/v1/services/api/pause", { by = "ana", reason = "upgrade" }).services[1]
    assert.same(
      { "paused", "ana", "upgrade" },
      { paused.status, paused.pause.by, paused.pause.reason }
    )
    start_many(w, 600)
    w:restart()
    local id = w:start().id
    w:advance(86400000)
    assert.same({ 0, "paused" }, { #w:calls_to "/b", status_of_api(w) })
    w:request("POST", "/v1/services/api/resume")
    w:advance(5000)
    assert.same({ 601, 1 }, { count_with(w, "completed"), w:get(id).steps[2].attempts })
    w:restart()
    assert.equal("completed", w:run().status)
  end)

  it("holds a compensator without end, and one branch without the other", function()
    local w = world.new [[local other = saga.service "other"
      return saga "test" { deadline = "1m", simple "a", saga.sleep "z" { duration = 5 }, saga.parallel "p" { simple "x",
        step "y" { action = function() other:post "/y" end } } }]]
    local id = w:start().id
    w:advance(1000)
    w:request("POST", "/v1/services/api/pause")
    w:request("POST", "/v1/services/other/pause")
    w:advance(10000)
    w:request("POST", "/v1/services/other/resume")
    w:advance(86400000)
    assert.same(
      { "compensating", "a:held z:completed p.x:cancelled p.y:completed" },
      { w:get(id).status, world.steps(w:get(id)) }
    )
    w:request("POST", "/v1/services/api/resume")
    w:advance(1000)
    assert.equal("a y undo-a", w:trail())
  end)
end)

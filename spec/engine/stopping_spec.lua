-- Deadlines, cancels, probes, pivots, confirms and detached steps.

local world = require "spec.support.world"

local HOUR = 3600 * 1000
local PROBE = [[probe = function() return api:get("/probe").txn end]]

local function saga_of(text) return world.new('return saga "test" { ' .. text .. " }") end

describe("a deadline", function()
  it("ends a sleep or a backoff at once, also when it passed while the engine was down", function()
    for _, waiter in ipairs {
      'saga.sleep "b" { duration = "1h" }',
      'simple("b", { backoff = "1h" })',
    } do
      local w = saga_of('deadline = "30s", simple "a", ' .. waiter)
      w:on("/b", "unavailable")
      local id = w:start().id
      w:advance(10000)
      w:restart()
      local run = w:settle(id)
      assert.same(
        { "compensated", "deadline", "b" },
        { run.status, run.failure.kind, run.failure.step }
      )
      assert.near(30000, w:calls_to("/undo-a")[1].at, 20)
    end
  end)

  it("lets an open attempt run to its end, and then takes it back too", function()
    local w = saga_of 'deadline = "2s", simple "a", simple "b"'
    w:on("/a", { 200, delay = 5000 })
    assert.same({ "deadline", "a undo-a" }, { w:run().failure.kind, w:trail() })
    assert.is_true(w.calls[2].at > 5000)
  end)

  it("does not interrupt compensators, and neither does a cancel", function()
    local w = saga_of 'deadline = "2s", simple "a", simple "b"'
    w:on("/b", 400)
    w:on("/undo-a", "timeout", 200)
    local id = w:start().id
    w:advance(3000)
    assert.equal("the run is rolling back already", w:act(id, "cancel").detail)
    assert.same({ "compensated", "rejected" }, { w:settle(id).status, w:get(id).failure.kind })
  end)

  it("does nothing to a run that has ended", function()
    local w = saga_of 'deadline = "2s", simple "a"'
    local id = w:run().id
    w:advance(HOUR)
    assert.same({ "completed", "a" }, { w:get(id).status, w:trail() })
  end)
end)

describe("a cancel", function()
  it("rolls a parked run back, with its reason and data", function()
    local w =
      saga_of [[step "a" { action = function() end, compensate = function(ctx) api:post("/undo", { ctx.failure, ctx.operator }) end },
      saga.sleep "z" { duration = "7d" }]]
    local id = w:start().id
    w:advance(HOUR)
    assert.equal(
      "compensating",
      w:act(id, "cancel", { reason = "changed her mind", data = 5 }).status
    )
    assert.equal(200, select(2, w:act(id, "cancel")))
    assert.equal("compensated", w:settle(id).status)
    assert.same(
      { { step = "z", kind = "cancelled", code = "cancelled", message = "changed her mind" }, 5 },
      w.calls[1].json
    )
    assert.same(
      { "the run has ended: it is compensated", 409 },
      { w:act(id, "cancel").detail, (select(2, w:act(id, "cancel"))) }
    )
  end)
end)

describe("a probe", function()
  local function probing(more)
    local w = saga_of(
      ([[%s step "a" { retries = 1, backoff = { "5s" }, %s, action = function() return api:post "/a" end,
      compensate = function(_, result) api:post("/undo-a", { result = result }) end },
      step "b" { action = function(ctx) api:post("/b", { ctx.results.a }) end }]]):format(
        more or "",
        PROBE
      )
    )
    w:on("/a", "timeout")
    return w
  end

  it("that finds the action gives its result, just before the retry would have gone", function()
    local w = probing()
    w:on("/probe", { 200, { txn = 7 } })
    assert.same({ "completed", "a probe b", "[7]" }, { w:run().status, w:trail(), w.calls[3].body })
    assert.near(15000, w.calls[2].at, 20)
    assert.equal("probe", w.calls[2].headers["saga-phase"])
  end)

  for name, answer in pairs {
    ["nil"] = 200,
    ["false"] = { 200, { txn = false } },
    null = { 200, '{"txn":null}' },
    ["a failure"] = 500,
  } do
    it(
      "that gives "
        .. name
        .. " leaves the step unknown: it is retried, probed again and compensated",
      function()
        local w = probing()
        w:on("/probe", answer)
        assert.same(
          { "timeout", "a probe a probe undo-a", "{}" },
          { w:run().failure.kind, w:trail(), w.calls[5].body }
        )
      end
    )
  end

  it("saves a step that is out of retries", function()
    local w = probing()
    w:on("/probe", 200, { 200, { txn = 7 } })
    assert.same({ "completed", "a probe a probe b" }, { w:run().status, w:trail() })
  end)

  it("is not asked when nothing is unknown", function()
    local w = probing()
    w:on("/a", "unavailable", 400)
    assert.same({ "rejected", "a a" }, { w:run().failure.kind, w:trail() })
  end)

  it("is asked at a deadline, and the compensator gets what it finds", function()
    local w = probing 'deadline = "12s",'
    w:on("/probe", { 200, { txn = 7 } })
    assert.same(
      { "deadline", "a probe undo-a", '{"result":7}' },
      { w:run().failure.kind, w:trail(), w.calls[3].body }
    )
  end)

  it("is asked after a crash, and again if the crash was during the probe", function()
    local w = probing()
    w:on("/probe", { 200, { txn = 7 } })
    local id = w:start().id
    w:await_call "/a"
    w:restart()
    w:await_call "/probe"
    w:restart()
    assert.same({ "completed", "a probe probe b" }, { w:settle(id).status, w:trail() })
  end)
end)

describe("a pivot", function()
  local function pivoting()
    return saga_of [[deadline = "1m", simple "a", simple("p", { pivot = true }), simple "z"]]
  end

  it("that is refused rolls the run back", function()
    local w = pivoting()
    w:on("/p", "unavailable", 400)
    assert.same({ "compensated", "a p p undo-a" }, { w:run().status, w:trail() })
  end)

  it(
    "that may have happened is a dead letter, is redriven past the deadline, and refuses a cancel",
    function()
      local w = pivoting()
      w:on("/p", 500)
      local id = w:start().id
      w:await_call "/p"
      assert.equal(409, select(2, w:act(id, "cancel")))
      assert.same({ "stuck", "action" }, { w:settle(id).status, w:letters().dead_letters[1].phase })
      w:advance(10 * 60000)
      assert.matches("point of no return", w:act(id, "cancel").detail)
      w:on("/p", 200)
      w:advance(2 * HOUR)
      assert.equal("completed", w:get(id).status)
      assert.is_nil(w:trail():find "undo")
    end
  )

  it("makes a later failure a dead letter, which a skip gives a result", function()
    local w =
      saga_of [[simple("p", { pivot = true }), simple "z", output = function(ctx) return ctx.results.z end]]
    w:on("/z", 400)
    local run = w:run()
    assert.same({ "stuck", "p:completed z:stuck" }, { run.status, world.steps(run) })
    run = w:act(run.id, "skip?wait=1m", { reason = "sent by hand", data = { ok = 1 } })
    assert.same({ "completed", { ok = 1 }, "p z" }, { run.status, run.output, w:trail() })
  end)

  it("makes a bug in the output a dead letter too", function()
    local w =
      saga_of [[simple("p", { pivot = true }), output = function(ctx) return ctx.operator.fixed end]]
    local run = w:run()
    assert.same({ "stuck", "p:completed output:stuck" }, { run.status, world.steps(run) })
    run = w:act(run.id, "retry?wait=1m", { data = { fixed = 1 } })
    assert.same({ "completed", 1, "p:completed" }, { run.status, run.output, world.steps(run) })
  end)

  it("that has not been sent does not hold the deadline off", function()
    local w = saga_of [[deadline = "1m", simple "a", simple("p", { pivot = true, backoff = "1h" })]]
    w:on("/p", "unavailable")
    assert.same({ "deadline", "a p undo-a" }, { w:run().failure.kind, w:trail() })
  end)
end)

describe("confirms", function()
  local function confirming(output)
    return world.new(
      ([[local function try(name) return simple(name, { retries = 0,
        confirm = function(_, result) api:post("/confirm-" .. name, result) end }) end
      return saga "test" { deadline = "1m", try "a", simple "plain", try "b", output = function() %s end }]]):format(
        output or "return 1"
      )
    )
  end

  it("come in order after every action and the output, with each step's result", function()
    local w = confirming()
    w:on("/a", { 200, { hold = 1 } })
    local run = w:run()
    assert.same(
      { "a plain b confirm-a confirm-b", "a:confirmed plain:completed b:confirmed", 1 },
      { w:trail(), world.steps(run), run.output }
    )
    assert.same({ '{"hold":1}', "confirm" }, { w.calls[4].body, w.calls[4].headers["saga-phase"] })
  end)

  it("do not come if an action or the output fails", function()
    local w = confirming 'error "oops"'
    assert.same(
      { "compensated", "a plain b undo-b undo-plain undo-a" },
      { w:run().status, w:trail() }
    )
  end)

  it("have a compensator's retries and dead letters, and never roll back", function()
    local w = confirming()
    w:on("/confirm-a", 500)
    local run = w:run()
    assert.same(
      { "stuck", 3, 409 },
      { run.status, #w:calls_to "/confirm-a", (select(2, w:act(run.id, "cancel"))) }
    )
    w:advance(5 * 60000)
    w:restart()
    w:on("/confirm-a", 200)
    w:advance(HOUR)
    assert.same({ "completed", 1 }, { w:get(run.id).status, w:get(run.id).output })
  end)
end)

describe("a detached step", function()
  local function detaching()
    return saga_of [[simple "a", step "tell" { detach = true, action = function(ctx) return api:post("/tell", ctx.results.a) end },
      step "z" { action = function(ctx) api:post("/z", { saw = ctx.results.tell }) end }]]
  end

  it("is not waited for, and its result is never seen", function()
    local w = detaching()
    w:on("/tell", { 200, delay = 5000 })
    local run = w:run()
    assert.same(
      { "completed", "a:completed tell:running z:completed" },
      { run.status, world.steps(run) }
    )
    assert.is_true(w:now() < 100)
    w:advance(6000)
    assert.same({ "completed", "{}" }, { w:get(run.id).steps[2].status, w:calls_to("/z")[1].body })
  end)

  it(
    "is redriven after its run has ended, even if refused, across crashes, and never fails the run",
    function()
      local w = detaching()
      w:on("/tell", "timeout", 400, 400, 200)
      local id = w:run().id
      w:restart()
      w:advance(5000)
      assert.same({ "completed", 1 }, { w:get(id).status, w:letters().total })
      w:restart()
      w:advance(HOUR)
      assert.same(
        { 4, 0, "completed" },
        { #w:calls_to "/tell", w:letters().total, w:get(id).steps[2].status }
      )
    end
  )

  it("that fails again in a replay counts as stuck", function()
    local w = detaching()
    w:on("/tell", { 400, delay = 500 })
    w:run()
    w:advance(1000)
    assert.equal(1, w:request("POST", "/v1/dead-letters/replay?wait=1m").stuck)
  end)

  it("does not hold up a rollback, and can be skipped after it", function()
    local w = detaching()
    w:on("/tell", "timeout", 400)
    w:on("/z", 400)
    local run = w:run()
    assert.same({ "compensated", true }, { run.status, w:now() < 100 })
    w:advance(15000)
    assert.equal("skipped", w:act(run.id, "skip", { reason = "no such merchant" }).steps[2].status)
    w:advance(HOUR)
    assert.equal(2, #w:calls_to "/tell")
  end)
end)

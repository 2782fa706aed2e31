-- `when` and `optional`.

local world = require "spec.support.world"

local function new(body) return world.new('return saga "test" { ' .. body .. " }") end

local SEEN =
  ", output = function(ctx) return { results = ctx.results, failures = ctx.failures } end"

describe("`when`", function()
  it(
    "skips a node unless it is true, and then nothing of it is compensated or confirmed",
    function()
      local w = new(
        [[saga.sequence "s" { when = function(ctx) return ctx.input.go end, simple "a" },
      simple("b", { when = function() return false end, confirm = function() api:post "/confirm" end }), simple "z"]]
      )
      for _, input in ipairs { "{}", '{"go":false}', '{"go":null}' } do
        assert.equal("s:skipped b:skipped z:completed", world.steps(w:run(input)))
      end
      w.calls = {}
      w:on("/z", 400)
      w:run { go = true }
      assert.equal("a z undo-a", w:trail())
    end
  )

  it("is asked once, whatever retries and crashes follow", function()
    local w = new('simple("a", { when = function() print "asked"; return true end })')
    w:on("/a", 500, "timeout", 200)
    local id = w:start().id
    w:await_call("/a", 2)
    w:restart()
    assert.equal("completed", w:settle(id).status)
    local asked = 0
    for _, event in ipairs(w:journal(id)) do
      asked = asked + (event.message == "asked" and 1 or 0)
    end
    assert.equal(1, asked)
  end)

  it("that has a bug past a pivot is still asked after a retry", function()
    local w = new([[step "p" { pivot = true, action = print },
      simple("a", { when = function(ctx) return ctx.operator.go end })]])
    local id = w:run().id
    assert.equal(
      "p:completed a:skipped",
      world.steps(w:act(id, "retry?wait=1m", { data = { go = false } }))
    )
  end)
end)

describe("an optional node that fails", function()
  local GROUP =
    'simple "first", saga.sequence "s" { optional = true, simple "a", simple "b", simple "c" }, simple "z"'

  it(
    "is compensated alone, and the run goes on with its failure and none of its results",
    function()
      local w = new(GROUP .. SEEN)
      w:on("/b", { 400, { code = "no", message = "not today" } })
      local run = w:run()
      assert.equal("first a b undo-a z", w:trail())
      assert.same({
        results = { first = {}, z = {} },
        failures = { s = { step = "s.b", kind = "rejected", code = "no", message = "not today" } },
      }, run.output)
      assert.equal(
        "first:completed s:failed s.a:compensated s.b:failed z:completed",
        world.steps(run)
      )
    end
  )

  it(
    "is not compensated again when the run rolls back, and its compensators see their own cause",
    function()
      local w = new(
        [[simple("first", { compensate = function(ctx) api:post("/undo-first", ctx.failure.step) end }),
      simple("a", { optional = true, retries = 0, compensate = function(ctx) api:post("/undo-a", ctx.failure.step) end }),
      simple "z"]]
      )
      w:on("/a", 500)
      w:on("/z", 400)
      w:run()
      assert.same(
        { "first a undo-a z undo-first", '"a"', '"z"' },
        { w:trail(), w.calls[3].body, w.calls[5].body }
      )
    end
  )

  it("stops its own branches and no others", function()
    local w = new([[saga.parallel "p" {
      saga.parallel "q" { optional = true, simple "a", saga.sequence "s" { simple "slow", simple "never" } },
      saga.sequence "t" { simple "b", simple "c" } }]])
    w:on("/a", 400)
    w:on("/slow", { 200, delay = 500 })
    assert.same({ "completed", "a slow b c undo-slow" }, { w:run().status, w:trail() })
  end)

  it("passes a kind that it does not list to the next that does", function()
    local w = new(
      'saga.sequence "s" { optional = { "rejected" }, simple "a", simple("b", { optional = { "timeout" } }) }'
        .. SEEN
    )
    w:on("/b", 400)
    assert.same({ "s" }, { next(w:run().output.failures), nil })
    w:on("/b", 500)
    assert.equal("error", w:run().failure.kind)
  end)

  it("never absorbs a bug, even one that comes second", function()
    local w = new([[saga.parallel "p" { optional = true, simple "a",
      step "b" { action = function() api:post "/slow"; error "oops" end } }]])
    w:on("/slow", { 200, delay = 500 })
    assert.equal("bug", w:run().failure.kind)
    w:on("/a", 400)
    assert.equal("bug", w:run().failure.kind)
  end)

  it("never absorbs a deadline, a cancel or a sibling's failure", function()
    local w = new(
      [[deadline = "1m", saga.parallel "p" { saga.wait "w" { optional = true }, simple "a" }, simple "z"]]
    )
    assert.equal("deadline", w:run().failure.kind)
    assert.equal("cancelled", w:act(w:start().id, "cancel?wait=1m").failure.kind)
    w:on("/a", 400)
    assert.same({ "rejected", 0 }, { w:run().failure.kind, #w:calls_to "/z" })
  end)

  it("holds the run, stuck, until its compensation is settled", function()
    local w = new(GROUP)
    w:on("/b", 400)
    w:on("/undo-a", 400, 200)
    local run = w:run()
    assert.same({ "stuck", { "s.a" } }, { run.status, run.owed })
    w:restart()
    assert.equal("completed", w:act(run.id, "retry?wait=1m").status)
    assert.equal("first a b undo-a undo-a z", w:trail())
  end)

  it("keeps its dead letter through a cancel", function()
    local w = new(GROUP)
    w:on("/b", 400)
    w:on("/undo-a", 400, 200)
    local run = w:act(w:run().id, "cancel?wait=1m")
    assert.same({ "stuck", { "s.a", "first" } }, { run.status, run.owed })
    assert.equal("compensated", w:act(run.id, "retry?wait=1m").status)
  end)

  it("is absorbed past a pivot too, and is not confirmed", function()
    local w = new([[step "p" { pivot = true, action = print }, saga.sequence "s" { optional = true,
      simple("a", { confirm = function() api:post "/confirm" end }), simple "b" }]])
    w:on("/b", 400)
    assert.same({ "completed", "a b undo-a" }, { w:run().status, w:trail() })
  end)

  it("ignores a callback that comes afterwards", function()
    local w =
      new('simple("a", { optional = true, retries = 0, callback_timeout = 1 }), saga.wait "w" {}')
    w:on("/a", 202)
    w:start()
    w:await_call "/undo-a"
    assert.is_false(w:call_back(w.calls[1], { ok = true }).counted)
  end)
end)

describe("`compensate`", function()
  it("rolls back a completed run, on its own version, once", function()
    local w = new(
      'simple "a", saga.each "l" { over = function() return { 1, 2 } end, concurrency = 1, simple "b" }'
    )
    local id = w:run().id
    w:restart(false)
    local run = w:act(id, "compensate?wait=1m", { by = "ana", reason = "returned" })
    assert.same(
      { "compensated", "cancelled", "returned" },
      { run.status, run.failure.kind, run.failure.message }
    )
    assert.equal(200, select(2, w:act(id, "compensate")))
    assert.equal("a l[1].b l[2].b undo:l[2].b undo:l[1].b undo:a", w:trail_of_steps())
    assert.equal(id, w:request("GET", "/v1/runs?status=compensated").runs[1].id)
  end)

  it("goes on by itself after a crash", function()
    local w = new 'simple "a"'
    local id = w:run().id
    w:on("/undo-a", "timeout", 200)
    w:act(id, "compensate")
    w:restart()
    w:await_call("/undo-a", 2)
    assert.equal("compensated", w:settle(id).status)
  end)

  for body, refusal in pairs {
    ['step "p" { pivot = true, action = print }'] = "point of no return",
    ['simple("a", { confirm = print })'] = "point of no return",
    ['saga.wait "w" {}'] = "is waiting; cancel it instead",
    ['step "a" { action = error }'] = "this one is compensated$",
  } do
    it("is refused for " .. body, function()
      local w = new(body)
      local id = w:start().id
      w:advance(1000)
      local problem, status = w:act(id, "compensate")
      assert.equal(409, status)
      assert.matches(refusal, problem.detail)
    end)
  end
end)

describe("a rehearsal", function()
  for ending, trail in pairs {
    [""] = "a b undo-b undo-a",
    [', simple("p", { pivot = true }), simple "z"'] = "a b undo-b undo-a",
    [', simple("c", { confirm = function() api:post "/confirm" end })'] = "a b c undo-c undo-b undo-a",
  } do
    it("sends no detached step, and is rolled back before it ends with " .. ending, function()
      local NOTICE = 'step "n" { detach = true, action = function() api:post "/n" end }'
      local w = world.new(
        'return saga "test" { simple "a", ' .. NOTICE .. ', saga.child "k" { saga = "kid" } }',
        { sagas = { 'return saga "kid" { simple "b", ' .. NOTICE .. ending .. " }" } }
      )
      local run = w:request("POST", "/v1/sagas/test/runs?rehearsal=true&wait=1m")
      assert.same(
        { "compensated", "rehearsal", trail },
        { run.status, run.failure.code, w:trail() }
      )
    end)
  end
end)

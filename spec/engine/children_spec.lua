local world = require "spec.support.world"

local KID = 'saga.child "k" { saga = "kid", input = function(ctx) return ctx.input end }'

local function new(parent, kid, settings)
  settings = settings or {}
  settings.sagas = settings.sagas or {}
  table.insert(settings.sagas, 'return saga "kid" { ' .. kid .. " }")
  return world.new('return saga "test" { ' .. parent .. " }", settings)
end

local function child_of(w, id)
  for _, step in ipairs(w:get(id).steps) do
    if step.child then return w:get(step.child) end
  end
end

local function started(w, input)
  local id = w:start(input).id
  w:advance(1000)
  return id
end

local PIVOT = 'step "p" { pivot = true, action = function() api:post "/p" end }'

describe("a child", function()
  it("is a run of its own, linked both ways, whose output is the result", function()
    local w = new(
      KID .. ", output = function(ctx) return ctx.results.k end",
      'simple "a", output = function(ctx) return { ctx.input.n + 1, ctx.parent } end'
    )
    local run = w:run { n = 1 }
    local child = child_of(w, run.id)
    assert.same({ 2, run.id }, run.output)
    assert.same(
      { "kid", "completed", { id = run.id, step = "k" } },
      { child.saga, child.status, child.parent }
    )
    assert.equal(child.id, w.calls[1].run)
  end)

  it("that fails rolls itself back, and then fails its step", function()
    local w = new('simple "first", ' .. KID, 'simple "a", simple "b"')
    w:on("/b", { 400, { code = "no", message = "not today" } })
    assert.same(
      { step = "k", kind = "rejected", code = "no", message = "not today" },
      w:run().failure
    )
    assert.equal("first a b undo-a undo-first", w:trail())
  end)

  it("that has completed is rolled back in its turn", function()
    local w =
      new('simple "first", ' .. KID .. ', simple "mid", simple "z"', 'simple "a", simple "b"')
    w:on("/z", 400)
    local run = w:run()
    assert.equal("first a b mid z undo-mid undo-b undo-a undo-first", w:trail())
    assert.equal("compensated", child_of(w, run.id).status)
  end)

  it("is reached by a cancel at once, though a sibling's attempt is open", function()
    local w = new(
      'saga.parallel "p" { simple "slow", ' .. KID .. " }",
      'simple "a", saga.sleep "z" { duration = 2 }, simple "never"'
    )
    w:on("/slow", { 200, delay = 9000 })
    local id = started(w)
    assert.equal("compensated", w:act(id, "cancel?wait=1m").status)
    assert.same(
      { "slow a undo-a undo-slow", "cancelled" },
      { w:trail(), child_of(w, id).failure.kind }
    )
  end)

  it("that is cancelled or overdue by itself is a failure that its parent can absorb", function()
    local w = new(
      'saga.child "k" { saga = "kid", optional = true }, output = function(ctx) return ctx.failures.k end',
      'deadline = "1m", saga.wait "w" {}'
    )
    assert.equal("timeout", w:run().output.kind)
    local id = started(w)
    w:act(child_of(w, id).id, "cancel")
    assert.equal("cancelled", w:settle(id).output.code)
  end)

  it("that is stuck makes every run above it stuck, and a retry from the top reaches it", function()
    local w = new(
      'simple "first", ' .. KID,
      'saga.child "g" { saga = "grandchild" }',
      { sagas = { 'return saga "grandchild" { simple "a", simple "b" }' } }
    )
    w:on("/b", 400)
    w:on("/undo-a", { 400, { code = "shut" } }, 400, 200)
    local run = w:run()
    assert.same(
      { "stuck", "first:completed k:stuck", "shut" },
      { run.status, world.steps(run), run.steps[2].failure.code }
    )
    assert.same({ 3, 1 }, { #w:request("GET", "/v1/runs?status=stuck").runs, w:letters().total })
    assert.matches(
      "in the child run " .. run.steps[2].child,
      w:act(run.id, "skip", { reason = "x" }).detail,
      1,
      true
    )
    w:restart()
    assert.equal("stuck", w:act(run.id, "retry?wait=1m").status)
    assert.equal("compensated", w:act(run.id, "retry?wait=1m").status)
    assert.equal("first a b undo-a undo-a undo-a undo-first", w:trail())
  end)

  it("that is mended by itself lets its parent go on, and can degrade", function()
    local w = new(
      'simple "first", saga.child "k" { saga = "kid", compensation = { degrade = true } }, simple "z"',
      'simple "a"'
    )
    w:on("/z", 400)
    w:on("/undo-a", 400)
    local run = w:run()
    assert.same({ "stuck", "first a z undo-a undo-first" }, { run.status, w:trail() })
    w:act(child_of(w, run.id).id, "skip", { reason = "by hand" })
    w:advance(1000)
    assert.equal("compensated", w:get(run.id).status)
  end)

  it("is started anew when its step is a dead letter that is retried", function()
    local w = new(PIVOT .. ", " .. KID, 'simple "a"')
    w:on("/a", 400, 200)
    local run = w:act(w:run().id, "retry?wait=1m")
    assert.same({ "completed", 2 }, { run.status, run.steps[2].attempts })
    assert.not_equal(w.calls[2].run, w.calls[3].run)
  end)

  it(
    "is confirmed only when the root run is, and cannot be cancelled or overdue meanwhile",
    function()
      local w = new(
        KID .. ', saga.wait "w" {}, simple "z"',
        'deadline = "1m", simple("a", { confirm = function() api:post "/confirm" end })'
      )
      for _, last in ipairs { 200, 400 } do
        w.calls = {}
        w:on("/z", last)
        local id = started(w)
        w:advance(120000)
        local child = child_of(w, id)
        assert.same({ "waiting", 409 }, { child.status, (select(2, w:act(child.id, "cancel"))) })
        w:signal(id, "w")
        assert.equal(w:settle(id).status, child_of(w, id).status)
        assert.equal(last == 200 and "a z confirm" or "a z undo-a", w:trail())
      end
    end
  )

  it("is compensated with its parent, and not alone", function()
    local w = new(KID, 'simple "a"')
    local id = w:run().id
    assert.matches(
      "its parent, run " .. id,
      w:act(child_of(w, id).id, "compensate").detail,
      1,
      true
    )
    assert.same(
      { "compensated", "a undo-a" },
      { w:act(id, "compensate?wait=1m").status, w:trail() }
    )
  end)

  it("starts on its saga's current version, and finishes on that", function()
    local w = new('saga.wait "w" {}, ' .. KID .. ', saga.wait "v" { timeout = 60 }', 'simple "old"')
    local id = started(w)
    w:deploy('return saga "kid" { simple "new" }', "kid")
    w:signal(id, "w")
    w:await_call "/new"
    w:deploy('return saga "kid" { simple "newest" }', "kid")
    w:settle(id)
    assert.equal("new undo-new", w:trail())
  end)

  it(
    "and its parent recover when both fail to commit with a note on its way to the other",
    function()
      for seed = 1, 60 do
        math.randomseed(seed)
        local w =
          new('saga.parallel "p" { simple "slow", ' .. KID .. " }", 'simple "a"', { seed = seed })
        w:on("/slow", { 200, delay = 3000 })
        local id = w:start().id
        w:advance(math.random(0, 16))
        w:send("POST", "/v1/runs/" .. id .. "/cancel")
        for _ = 1, math.random(0, 14) do
          w:step(w:now() + 10)
        end
        w.disk = function() return "fails" end
        w:restart()
        w:advance(10000)
        w.disk = nil
        assert.matches("^comp.*ed$", w:settle(id).status)
      end
    end
  )

  it("makes its parent stuck though a child of its own still waits", function()
    local w = new(
      KID,
      [[saga.parallel "p" { saga.child "g" { saga = "grandchild" },
      saga.sequence "s" { optional = true, simple "a", simple "b" } }]],
      { sagas = { 'return saga "grandchild" { saga.wait "w" {} }' } }
    )
    w:on("/b", 400)
    w:on("/undo-a", 400)
    assert.equal("stuck", w:run().status)
  end)

  it("cannot move to a version that would fail it behind its parent's back", function()
    local CONFIRMS = 'simple("a", { confirm = print })'
    local w = new('saga.parallel "p" { ' .. KID .. ', saga.wait "w" {} }', CONFIRMS)
    local child = child_of(w, started(w))
    for more, refusal in pairs {
      ["output = error"] = "'output' would lie behind",
      [PIVOT] = "'p' would be a pivot",
    } do
      w:deploy(('return saga "kid" { %s, %s }'):format(CONFIRMS, more), "kid")
      assert.matches(refusal, w:act(child.id, "migrate").detail)
    end
  end)

  it("is started once, wherever a crash falls", function()
    for ticks = 0, 40 do
      local w = new(KID, 'simple "a"')
      local id = w:start().id
      for _ = 1, ticks do
        w:step(w:now() + 100)
      end
      w:restart()
      w:advance(5000)
      assert.same(
        { "completed", 1 },
        { w:get(id).status, #w:request("GET", "/v1/runs?saga=kid").runs }
      )
    end
  end)
end)

describe("a child's pivot", function()
  it("is its parents' too", function()
    local w = new(
      'deadline = "10s", simple "first", '
        .. KID
        .. ', saga.sleep "s" { duration = 60 }, simple "z"',
      'saga.child "g" { saga = "grandchild" }',
      { sagas = { 'return saga "grandchild" { ' .. PIVOT .. " }" } }
    )
    w:on("/z", 400)
    local id = started(w)
    assert.equal(409, select(2, w:act(id, "cancel")))
    assert.same({ "stuck", "first p z" }, { w:settle(id).status, w:trail() })
  end)

  it("that is refused lets them all roll back", function()
    local w = new('simple "first", ' .. KID, 'simple "a", ' .. PIVOT)
    w:on("/p", 400)
    assert.same({ "compensated", "first a p undo-a undo-first" }, { w:run().status, w:trail() })
  end)

  it("is never passed once a cancel has been taken", function()
    local seen = {}
    for delay = 0, 30 do
      local w =
        new(KID .. ', saga.wait "w" { timeout = 1, optional = true }', 'simple "a", ' .. PIVOT)
      local id = w:start().id
      w:advance(delay)
      local _, status = w:act(id, "cancel")
      seen[status] = true
      assert.same(
        status == 200 and { "compensated", 0 } or { "completed", 1 },
        { w:settle(id).status, #w:calls_to "/p" }
      )
    end
    assert.same({ [200] = true, [409] = true }, seen)
  end)

  it("fails before anything is done where a sibling could still fail", function()
    local w = new('saga.parallel "p" { ' .. KID .. " }", 'simple "a", ' .. PIVOT)
    assert.same({ "misplaced_pivot", "" }, { w:run().failure.code, w:trail() })
  end)
end)

describe("a child cannot start", function()
  it("with an input that its saga refuses", function()
    local w = new('simple "first", ' .. KID, 'input = { n = "integer" }, simple "a"')
    local failure = w:run({ n = "x" }).failure
    assert.same(
      { "bug", "cannot start the saga 'kid': input.n must be an integer, not a string" },
      { failure.kind, failure.message }
    )
    assert.equal("first undo-first", w:trail())
  end)

  it("if its saga is gone, and then neither can a new parent", function()
    local w = new('saga.wait "w" {}, ' .. KID, 'simple "a"')
    local id = started(w)
    w:request("DELETE", "/v1/sagas/kid")
    assert.equal("unknown_saga", w:signal(id, "w?wait=1m").failure.code)
    local problem, status = w:start()
    assert.same({ 422, "unknown_saga" }, { status, problem.code })
  end)

  it("past the limit on depth, and all is rolled back", function()
    local w = new(KID, 'simple "a", ' .. KID, { limits = { child_depth = 3 } })
    local failure = w:run().failure
    assert.same(
      { "too_deep", "the child would pass the limit of 3 levels of children" },
      { failure.code, failure.message }
    )
    assert.equal("a a a undo-a undo-a undo-a", w:trail())
  end)
end)

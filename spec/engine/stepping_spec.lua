local world = require "spec.support.world"

local function stepping(more)
  local w = world.new(
    ('return saga "test" { deadline = "1s", simple "a", simple("b", { retries = { error = 0, timeout = 0, unavailable = 0, conflict = 0 } }) %s }'):format(
      more or ""
    )
  )
  return w, w:request("POST", "/v1/sagas/test/runs?stepping=true&wait=1m").id
end

describe("a run that is stepped through", function()
  it("pauses before each action and compensator, across restarts and past its deadline", function()
    local w, id = stepping()
    w:on("/a", { 200, { n = 1 } })
    w:on("/b", 400)
    for _, expected in ipairs { "a:paused", "a:completed b:paused", "a:paused b:failed" } do
      w:restart()
      w:advance(60000)
      assert.same(
        { "waiting", expected },
        { (w:get(id).status:gsub("compensating", "waiting")), world.steps(w:get(id)) }
      )
      w:act(id, "step?wait=1m")
    end
    assert.same({ "compensated", "a b undo-a" }, { w:get(id).status, w:trail() })
    assert.same({
      request = { service = "api", method = "POST", path = "/a", body = "{}" },
      reply = { status = 200, body = '{"n":1}' },
    }, w:journal(id)[5].detail)
    assert.equal(409, select(2, w:act(id, "step")))
  end)

  for kind, trail in pairs {
    timeout = "a undo-b undo-a",
    error = "a undo-b undo-a",
    unavailable = "a undo-a",
    conflict = "a undo-a",
    rejected = "a undo-a",
    bug = "a undo-a",
  } do
    it("can have its next call fail with " .. kind .. ", unsent", function()
      local w, id = stepping()
      w:act(id, "step?wait=1m")
      assert.equal(kind, w:act(id, "step?wait=1m", { fail = kind }).failure.kind)
      assert.same({ "compensated", trail }, { w:act(id, "continue?wait=1m").status, w:trail() })
    end)
  end

  for fault, arrivals in pairs { reply_lost = "b", duplicate = "b b", late = "b" } do
    it("can give its next call the fault " .. fault, function()
      local w, id = stepping()
      w:act(id, "step?wait=1m")
      w:act(id, "step?wait=1m", { fail = fault })
      assert.equal(fault == "late", not w.strays[1]) -- that one comes after its compensation
      w:act(id, "continue?wait=1m")
      assert.equal(fault == "duplicate" and "completed" or "compensated", w:get(id).status)
      local steps = {}
      for i, call in ipairs(w.strays) do
        steps[i] = call.step
      end
      assert.equal(arrivals, table.concat(steps, " "))
    end)
  end

  it("fails only that one attempt", function()
    local w, id = stepping()
    assert.equal("a:paused", world.steps(w:act(id, "step?wait=1m", { fail = "error" })))
    assert.same({ "completed", "a b" }, { w:act(id, "continue?wait=1m").status, w:trail() })
  end)

  it("takes parallel branches one at a time, and can be cancelled", function()
    local w, id = stepping ', saga.parallel "p" { simple "x", simple "y" }'
    for _ = 1, 3 do
      w:act(id, "step?wait=1m")
    end
    assert.equal("a b x", w:trail())
    w:act(id, "cancel")
    assert.same(
      { "compensated", "a b x undo-x undo-b undo-a" },
      { w:act(id, "continue?wait=1m").status, w:trail() }
    )
  end)

  it("goes on with new code", function()
    local w, id = stepping()
    w:act(id, "step?wait=1m")
    w:deploy 'return saga "test" { simple "a", step "b" { action = function() api:post "/mended" end } }'
    assert.same(
      { "completed", "a mended" },
      { w:act(id, "step?wait=1m", { latest = true }).status, w:trail() }
    )
  end)

  it("may have the step that it stands before replaced, or another put in front", function()
    local w, id = stepping()
    w:act(id, "step?wait=1m")
    w:deploy 'return saga "test" { simple "a", simple "check", simple "c" }'
    assert.equal("a:completed check:paused", world.steps(w:act(id, "migrate?wait=1m")))
    assert.same({ "completed", "a check c" }, { w:act(id, "continue?wait=1m").status, w:trail() })
  end)
end)

describe("a flow that is stepped through", function()
  local FLOW =
    [[return saga "test" { saga.each "l" { over = function() return { 1, 2 } end, concurrency = 1,
    simple("%s", { when = function() return true end }) }, saga.child "k" { saga = "kid" } }]]

  local function stepping_flow()
    local w =
      world.new(FLOW:format "a", { sagas = { 'return saga "kid" { simple "x", simple "y" }' } })
    return w, w:request("POST", "/v1/sagas/test/runs?stepping=true&wait=1m").id
  end

  it("pauses in each round, and before a child, which it steps over", function()
    local w, id = stepping_flow()
    for _, trail in ipairs { "a", "a a", "a a x y" } do
      w:act(id, "step?wait=1m")
      assert.equal(trail, w:trail())
    end
    assert.equal("completed", w:get(id).status)
  end)

  it("takes its next step with new code, though that must first be asked whether to", function()
    local w, id = stepping_flow()
    w:deploy(FLOW:format "new")
    assert.equal(
      "l[1].new:completed l[2].new:paused",
      world.steps(w:act(id, "step?wait=1m", { latest = true }))
    )
  end)

  it("can have a child fail, unstarted", function()
    local w, id = stepping_flow()
    w:act(id, "step?wait=1m")
    w:act(id, "step?wait=1m")
    assert.equal("injected", w:act(id, "step?wait=1m", { fail = "timeout" }).failure.code)
    assert.same(
      { "compensated", "a a undo-a undo-a" },
      { w:act(id, "continue?wait=1m").status, w:trail() }
    )
  end)
end)

-- Webhooks, and signals that come too late. The hook here answers with whatever it is sent.

local json = require "skald.json"
local world = require "spec.support.world"

local HOOK = [[
  local saga = require "saga"
  return saga.hook "psp" { starts = { "refund", "absent" }, handle = function(request)
    local answer = saga.json.decode(request.body)
    if answer.forged then saga.reject("bad_signature", "it is not signed") end
    if answer.status then return { reply = saga.reply(answer.status, answer.text) } end
    return answer
  end }
]]

local REFUND = [[return saga "refund" { input = { txn = "integer" },
  step "r" { action = function(ctx) api:post("/late-refund", ctx.input) end } }]]

local WAITING =
  [[return saga "test" { simple "order", saga.wait "paid" { timeout = "1m", input = { txn = "integer" } }, simple "ship" }]]

local BUSY = { 200, { status = "busy" } }
local PENDING = [[
  local function poll(path)
    return function()
      api:post(path, {})
      if api:get(path .. "/status").status == "busy" then return saga.pending { after = "1m", signal = "paid" } end
    end
  end
  return saga "test" { %s }
]]

local function hooked(text)
  local w = world.new(text or WAITING, { sagas = { REFUND } })
  w:request(
    "PUT",
    "/v1/hooks/psp",
    { main = "hooks/psp.lua", files = { ["hooks/psp.lua"] = HOOK } }
  )
  function w.post(answer)
    local _, status, reply = w:request("POST", "/hooks/psp?any=thing", answer)
    return status, reply
  end
  function w.paid(id, more)
    local answer = {
      run = id,
      signal = "paid",
      payload = { txn = 7 },
      id = "evt-1",
      late = { start = "refund" },
    }
    for name, value in pairs(more or {}) do
      answer[name] = value
    end
    return w.post(answer)
  end
  return w
end

local function late_alerts(w)
  w:advance(60000)
  local found = {}
  for _, mail in ipairs(w.mail) do
    found[#found + 1] = mail.json.type == "late_signal" and mail.json or nil
  end
  return found
end

describe("a hook", function()
  it("signals a run by id or business key, and gives the provider exactly its reply", function()
    local w = hooked()
    local first, second = w:start().id, w:start({}, "订单/2").id
    assert.same({ 200, "success" }, { w.paid(first, { reply = "success" }) })
    assert.same({ 200, '{"code":"OK"}' }, {
      w.post {
        saga = "test",
        key = "订单/2",
        signal = "paid",
        payload = { txn = 1 },
        reply = { code = "OK" },
      },
    })
    assert.same({ "completed", "completed" }, { w:settle(first).status, w:settle(second).status })
    assert.same({ 204, "" }, { w.post { status = 204 } })
  end)

  it("answers only once the signal is stored", function()
    local w = hooked()
    local id = w:start().id
    w:advance(100)
    w.disk = function() return "fails" end
    assert.equal(503, (w.paid(id)))
    w.disk = nil
    assert.equal(200, (w.paid(id)))
    w:restart()
    assert.equal("completed", w:settle(id).status)
  end)

  it(
    "counts an id once, whatever else the repeat says, and a request with no id once too",
    function()
      local w =
        hooked [[return saga "test" { saga.wait "one" { signals = { "paid" } }, saga.wait "two" { signals = { "paid" } },
      saga.wait "three" { signals = { "paid" } } }]]
      local id = w:start().id
      for txn = 1, 3 do
        assert.equal(200, (w.paid(id, { payload = { txn = txn } })))
        assert.equal(200, (w.post { run = id, signal = "paid" }))
      end
      w:advance(1000)
      assert.equal("one:completed two:completed three:waiting", world.steps(w:get(id)))
    end
  )

  it("starts a run once", function()
    local w = hooked()
    for try = 1, 2 do
      assert.equal(200, (w.post { start = "refund", input = { txn = try }, id = 12 }))
    end
    w:advance(1000)
    assert.equal("late-refund", w:trail())
    assert.equal("12", w:request("GET", "/v1/runs?saga=refund").runs[1].key)
  end)

  it("stores nothing of a request that it refuses or cannot place", function()
    local w = hooked()
    local id = w:start().id
    w:advance(100)
    local commits = w.commits
    for _, case in ipairs {
      { { forged = true }, 400, "it is not signed" },
      { { saga = "test", key = "none", signal = "paid" }, 404, "has the key 'none'" },
      { { run = id, signal = "paid", payload = { txn = "x" } }, 500, "payload.txn" },
      { { run = id, signl = "paid" }, 500, "did you mean 'signal'" },
      { { signal = "paid" }, 500, "no run" },
      { { run = id }, 500, "neither a `signal` nor a `start`" },
      { { step = "pay" }, 500, "neither a `signal` nor a `start`" },
      { { start = "test" }, 500, "`starts` does not list" },
      { { start = "absent" }, 500, "no saga 'absent'" },
      { { run = id, signal = "paid", late = {} }, 500, "no saga to `start`" },
      { "not JSON", 500, "hooks/psp.lua:4" },
    } do
      local status, reply = w.post(case[1])
      assert.equal(case[2], status)
      assert.matches(case[3], json.decode(reply).detail, nil, true)
    end
    assert.equal(commits, w.commits)
  end)
end)

describe("a hook's signal", function()
  it("after a rollback is journaled, raises one alert, and starts its refund once", function()
    local w = hooked()
    local id = w:run().id
    assert.same({ 200, 200 }, { (w.paid(id)), (w.paid(id)) })
    local alerts = late_alerts(w)
    assert.same(
      { 1, "CRITICAL", id, "paid", "evt-1" },
      { #alerts, alerts[1].level, alerts[1].run, alerts[1].signal, alerts[1].id }
    )
    assert.equal("order undo-order late-refund", w:trail())
    assert.same({ txn = 7 }, w:calls_to("/late-refund")[1].json)
    local events = w:journal(id)
    assert.same(
      { "signal_received", { txn = 7 }, "signal_late" },
      { events[#events - 2].type, events[#events - 2].input, events[#events - 1].type }
    )
    assert.equal("compensated", w:get(id).status)
  end)

  it(
    "is late just the same if it came before or during the rollback, and was never consumed",
    function()
      for _, moment in ipairs { "/order", "/undo-order" } do
        local w = hooked()
        w:on("/order", { 500, delay = 100 })
        w:on("/undo-order", { 200, delay = 100 })
        local id = w:start().id
        w:await_call(moment)
        assert.equal(200, (w.paid(id)))
        assert.same({ 1, 1 }, { #late_alerts(w), #w:calls_to "/late-refund" })
      end
    end
  )

  it("starts its refund exactly once, wherever the engine crashes", function()
    for turns = 0, 30 do
      local w = hooked()
      local id = w:run().id
      local request = w:send(
        "POST",
        "/hooks/psp",
        { run = id, signal = "paid", id = "e", late = { start = "refund", input = { txn = 1 } } }
      )
      for _ = 1, turns do
        w:step(w:now() + 100)
      end
      w:restart()
      if request.status ~= 200 then w:request("POST", request.target, request.body) end
      assert.is_true(#late_alerts(w) >= 1)
      local runs = w:request("GET", "/v1/runs?saga=refund").runs
      assert.same({ 1, "completed" }, { #runs, runs[1].status })
    end
  end)

  it("keeps the start of its refund until that saga is deployed", function()
    local w = hooked()
    w.paid(w:run().id, { late = { start = "absent" } })
    assert.equal(1, #late_alerts(w))
    w:deploy('return saga "absent" { simple "at-last" }', "absent")
    w:advance(120000)
    assert.equal(1, #w:calls_to "/at-last")
  end)

  it("that wakes a pending step which then fails, or stays pending, is still late", function()
    for _, answer in ipairs { 503, BUSY } do
      local w =
        hooked(PENDING:format 'step "pay" { action = poll "/pay", compensate = function() end }')
      w:on("/pay/status", BUSY, answer)
      local id = w:start().id
      w:advance(1000)
      w.paid(id)
      assert.equal("compensated", w:settle(id).status)
      assert.same({ 1, 1 }, { #late_alerts(w), #w:calls_to "/late-refund" })
    end
  end)

  it("that a pending step has made good use of is late only once the rollback is over", function()
    local w = hooked(
      PENDING:format 'step "pay" { action = poll "/pay", compensate = function() end }, simple "ship"'
    )
    w:on("/pay/status", BUSY, 200)
    w:on("/ship", "timeout")
    local id = w:start().id
    w:advance(1000)
    w.paid(id)
    assert.same({ "compensated", 0 }, { w:settle(id).status, #late_alerts(w) })
    w.paid(id, { id = "evt-2" })
    assert.equal(1, #late_alerts(w))
  end)

  it("is late after a compensator that was pending for it has finished", function()
    local w = hooked(
      PENDING:format 'step "pay" { action = function() api:post("/pay", {}) end, compensate = poll "/close" }'
    )
    w:on("/pay", 500)
    w:on("/close/status", BUSY, 200)
    w.paid(w:run().id)
    assert.equal(1, #late_alerts(w))
  end)

  it("is not hidden by another step that has used its name", function()
    local w = hooked(
      PENDING:format [[step "deposit" { action = poll "/deposit" },
      step "rest" { action = poll "/rest", compensate = function() api:post("/undo", {}) end }]]
    )
    w:on("/deposit/status", BUSY, 200)
    w:on("/rest/status", BUSY)
    w:on("/undo", { 200, delay = 100 })
    local id = w:start().id
    w:await_call "/undo"
    w.paid(id)
    assert.same({ 1, 1 }, { #late_alerts(w), #w:calls_to "/late-refund" })
  end)

  it("in a run that went another way alerts, and refunds only a step that it names", function()
    for _, case in ipairs { { nil, 1, 0 }, { "card", 1, 1 }, { "cash", 0, 0 } } do
      for _, answer in ipairs { "timeout", 200 } do
        local w = hooked(
          PENDING:format 'step "card" { optional = true, action = poll "/card" }, simple "cash"'
        )
        w:on("/card", answer)
        w:on("/card/status", BUSY)
        local run = w:run()
        w.paid(run.id, { step = case[1] })
        assert.same(
          { "completed", case[2], case[3] },
          { run.status, #late_alerts(w), #w:calls_to "/late-refund" }
        )
      end
    end
  end)

  it(
    "is not late for a run that has completed, if it was consumed, or with late = false",
    function()
      local w = hooked()
      local id = w:start().id
      w.paid(id)
      w:settle(id)
      assert.equal(200, (w.paid(id, { id = "evt-2" })))
      w:on("/ship", 400)
      id = w:start().id
      w.paid(id)
      assert.equal("compensated", w:settle(id).status)
      assert.equal(200, (w.paid(id, { id = "evt-3", late = false })))
      assert.same({ 0, 0 }, { #late_alerts(w), #w:calls_to "/late-refund" })
    end
  )

  it("is late when a completed run that never consumed it is taken back", function()
    local w = hooked [[return saga "test" { simple "order" }]]
    local id = w:run().id
    w.paid(id)
    w:act(id, "compensate", {})
    assert.equal(1, #late_alerts(w))
  end)
end)

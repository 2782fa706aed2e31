-- saga.pending, and ctx.callback_url.

local world = require "spec.support.world"

local SECOND, MINUTE = 1000, 60000
local BUSY, DONE = { 200, { status = "busy" } }, { 200, { status = "done" } }

-- `how` is what saga.pending gets, and `more` are further options of the step.
local function paying(how, more)
  return world.new(([[
    local function poll(path)
      return function(ctx)
        api:post(path, { url = ctx.input.wants_url and ctx.callback_url or nil })
        if api:get(path .. "/status").status == "busy" then return saga.pending(%s) end
        return { news = ctx.signal }
      end
    end
    return saga "test" { step "pay" { action = poll "/pay", compensate = poll "/refund", %s }, simple "ship" }
  ]]):format(how, more or ""))
end

local function count(events, kind)
  local found = 0
  for _, event in ipairs(events) do
    found = found + (event.type == kind and 1 or 0)
  end
  return found
end

describe("a pending step", function()
  it("is asked again after each wait, under the same key, and spends no retry", function()
    local w = paying('{ after = "10s" }', "retries = 0")
    w:on("/pay/status", BUSY, BUSY, BUSY, BUSY, BUSY, DONE)
    local id = w:start().id
    w:advance(5 * SECOND)
    assert.same({ "waiting", true }, { w:get(id).status, w:get(id).steps[1].pending })
    assert.equal("completed", w:settle(id).status)
    local posts = w:calls_to "/pay"
    assert.equal(6, #posts)
    for i = 2, 6 do
      assert.equal(posts[1].key, posts[i].key)
      assert.near((i - 1) * 10 * SECOND, posts[i].at, 100)
    end
  end)

  it("does not grow the journal, however long it is asked, also through restarts", function()
    local w = paying('{ after = "2s" }', 'callback_timeout = "2h"')
    w:on("/pay/status", BUSY)
    local id = w:start().id
    w:advance(MINUTE)
    local size = #w:journal(id)
    for _ = 1, 5 do
      w:advance(10 * MINUTE + 777)
      w:restart()
    end
    assert.equal(size, #w:journal(id))
    assert.near(1530, #w:calls_to "/pay", 6)
    w:on("/pay/status", DONE)
    assert.equal("completed", w:settle(id).status)
  end)

  it("keeps the journal bounded when each answer names another wait", function()
    local w = paying("{ after = 1 + math.random(50) / 100 }", 'callback_timeout = "2h"')
    w:on("/pay/status", BUSY)
    local id = w:start().id
    w:advance(30 * MINUTE)
    assert.is_true(#w:calls_to "/pay" > 1000)
    assert.equal(100, count(w:journal(id), "attempt_pending"))
  end)

  it("is asked at its signal, whose payload is ctx.signal, even if that came early", function()
    for _, when in ipairs { 0, 30 * SECOND } do
      local w = paying '{ signal = "paid" }'
      w:on("/pay/status", BUSY, DONE)
      local id = w:start().id
      w:advance(when)
      assert.equal(200, select(2, w:signal(id, "paid", { txn = 7 })))
      w:advance(SECOND)
      assert.equal("completed", w:get(id).status)
      local results = {}
      for _, event in ipairs(w:journal(id)) do
        results[#results + 1] = event.type == "attempt_succeeded" and event.result or nil
      end
      assert.same({ news = { txn = 7 } }, results[1])
    end
  end)

  it("takes no signal of another name", function()
    local w = paying '{ signal = "paid" }'
    w:on("/pay/status", BUSY)
    local refusal, status = w:signal(w:start().id, "payed", {})
    assert.equal(422, status)
    assert.matches("did you mean 'paid'", refusal.detail)
  end)

  it("is asked a last time at its callback_timeout, and is then unknown and compensated", function()
    local w = paying('{ signal = "paid" }', 'callback_timeout = "1m"')
    w:on("/pay/status", BUSY)
    local run = w:run()
    assert.same(
      { "compensated", "timeout", "pending_overdue" },
      { run.status, run.failure.kind, run.failure.code }
    )
    assert.equal("pay pay/status pay pay/status refund refund/status", w:trail())
    assert.near(MINUTE, w:calls_to("/pay")[2].at, 100)
  end)

  it("is compensated at once when the run is cancelled", function()
    local w = paying '{ after = "1m" }'
    w:on("/pay/status", BUSY)
    local id = w:start().id
    w:advance(SECOND)
    w:act(id, "cancel", {})
    w:advance(SECOND)
    assert.equal("compensated", w:get(id).status)
    assert.equal("pay pay/status refund refund/status", w:trail())
  end)

  it("keeps the run from being compensated until its refund has settled", function()
    local w = paying '{ after = "1m", signal = "refunded" }'
    w:on("/ship", 400)
    w:on("/refund/status", BUSY, BUSY, DONE)
    local id = w:start().id
    w:advance(90 * SECOND)
    w:restart()
    assert.is_true(w:get(id).status ~= "compensated" and w:get(id).steps[1].pending)
    assert.equal(200, select(2, w:signal(id, "refunded", {})))
    w:advance(SECOND)
    assert.equal("compensated", w:get(id).status)
  end)

  it("is a dead letter once its refund is overdue, and its signal still settles it", function()
    local w = paying(
      '{ signal = "refunded" }',
      'compensation = { callback_timeout = "1m", redrive = false }'
    )
    w:on("/ship", 400)
    w:on("/refund/status", BUSY)
    local run = w:run()
    assert.same({ "stuck", "pending_overdue" }, { run.status, w:letters().dead_letters[1].code })
    w:on("/refund/status", DONE)
    w:signal(run.id, "refunded", {})
    w:advance(SECOND)
    assert.equal("compensated", w:get(run.id).status)
  end)

  it("gets a new key from an operator's retry for a call that was only ever refused", function()
    local w = world.new [[return saga "test" { simple("pay", { compensate = function()
      api:post("/close", {})
      if api:get("/status").status == "busy" then return saga.pending() end
      api:post("/refund", {})
    end }), simple "ship" }]]
    w:on("/ship", 400)
    w:on("/status", BUSY, BUSY, BUSY, BUSY, BUSY, DONE)
    w:on("/refund", 402, 200)
    local id = w:run().id
    w:act(id, "retry", {})
    assert.equal("compensated", w:settle(id).status)
    local closes, refunds = w:calls_to "/close", w:calls_to "/refund"
    assert.same(
      { true, false },
      { closes[1].key == closes[#closes].key, refunds[1].key == refunds[2].key }
    )
  end)

  it(
    "keeps the key of a call that it first made when asked off the record, through a crash too",
    function()
      for _, crashes in ipairs { false, true } do
        local w = world.new [[return saga "test" { simple("pay", { compensate = function()
        if api:get("/status").status ~= "busy" then api:post("/refund", {}) end
        return saga.pending()
      end }), simple "ship" }]]
        w:on("/ship", 400)
        w:on("/status", BUSY, BUSY, BUSY, BUSY, BUSY, DONE)
        w:on("/refund", 200, 402)
        local id = w:start().id
        local first = w:await_call "/refund"
        if crashes then w:restart() end
        assert.equal("stuck", w:settle(id).status)
        w:act(id, "retry", {})
        assert.equal(first.key, w:await_call("/refund", 3).key)
      end
    end
  )

  it("wakes every round that is pending for a signal", function()
    local w =
      world.new [[return saga "test" { saga.each "e" { over = function() return { 1, 2 } end, step "pay" {
      action = function(ctx) if not ctx.signal or ctx.signal.round ~= ctx.item then return saga.pending { signal = "paid" } end end } } }]]
    local id = w:start().id
    for round = 2, 1, -1 do
      w:advance(SECOND)
      w:signal(id, "paid", { round = round })
    end
    w:advance(SECOND)
    assert.equal("completed", w:get(id).status)
  end)

  it("can be a confirm, and needs no `return`", function()
    local w = world.new [[return saga "test" { simple("hold", { confirm = function()
      if api:get("/status").status == "busy" then pcall(saga.pending) end
    end }) }]]
    w:on("/status", BUSY, BUSY, DONE)
    assert.equal("completed", w:run().status)
    assert.near(20 * SECOND, w:calls_to("/status")[3].at, 100)
  end)

  it("is a bug anywhere else, or with a wrong option", function()
    for text, problem in pairs {
      ['simple "a", output = function() return saga.pending() end'] = "only for an action",
      ['step "a" { action = function() return saga.pending { aftr = 1 } end }'] = "did you mean 'after'",
      ['step "a" { action = function() return saga.pending { after = 0 } end }'] = "longer than 0",
    } do
      local failure = world.new('return saga "test" { ' .. text .. " }"):run().failure
      assert.equal("bug", failure.kind)
      assert.matches(problem, failure.message)
    end
  end)
end)

describe("ctx.callback_url", function()
  local function started()
    local w = paying '{ after = "1m" }'
    w:on("/pay/status", BUSY, DONE)
    local id = w:start({ wants_url = true }).id
    w:advance(SECOND)
    return w, id, w:calls_to("/pay")[1].json.url:match "^http://skald.test(.*)"
  end

  it("has a pending step asked again, with a provider's own body as ctx.signal", function()
    for body, news in pairs {
      ['{"state":"PAID"}'] = { state = "PAID" },
      ["a=1&b=x+y"] = { a = "1", b = "x y" },
      ["<ok/>"] = "<ok/>",
    } do
      local w, id, target = started()
      assert.is_true(w:request("POST", target .. "?from=provider", body).counted)
      w:advance(SECOND)
      assert.equal("completed", w:get(id).status)
      assert.equal(w:calls_to("/pay")[1].body, w:calls_to("/pay")[2].body)
      for _, event in ipairs(w:journal(id)) do
        if event.type == "attempt_succeeded" and event.step == "pay" then
          assert.same(news, event.result.news)
        end
      end
    end
  end)

  it("takes Skald's own callbacks too, and no forgery", function()
    local w, id, target = started()
    local forged = target:sub(1, -2) .. (target:sub(-1) == "0" and "1" or "0")
    assert.equal(404, select(2, w:request("POST", forged, { ok = true })))
    assert.is_true(w:request("POST", target, { ok = true, result = 5 }).counted)
    assert.equal("completed", w:settle(id).status)
    assert.equal("pay pay/status ship", w:trail())
  end)
end)

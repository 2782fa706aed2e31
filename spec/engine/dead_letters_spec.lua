local json = require "skald.json"
local world = require "spec.support.world"

local HOUR = 3600 * 1000

-- The run fails at c, and then b's compensator gets `answer`.
local function stuck_world(compensation, answer)
  local w = world.new(
    ([[return saga "test" { simple "a", simple("b", { compensation = { %s } }), simple "c" }]]):format(
      compensation
    )
  )
  w:on("/c", 400)
  w:on("/undo-b", answer)
  return w, w:run()
end

local function event_of(w, id, kind)
  for _, event in ipairs(w:journal(id)) do
    if event.type == kind then return event end
  end
end

describe("a dead letter", function()
  it("is redriven after 30 s, doubling to an hour, one try at a time, until it settles", function()
    local w, run = stuck_world("retries = 0", 500)
    assert.same({ "b", "a" }, run.owed)
    for count = 2, 11 do
      w:restart()
      local call = w:await_call("/undo-b", count)
      local nominal = math.min(30000 << (count - 2), HOUR)
      assert.near(nominal, call.at - w:calls_to("/undo-b")[count - 1].at, nominal / 4 + 20)
      assert.same({ "stuck", w.calls[4].key }, { w:get(run.id).status, call.key })
      w:advance(100)
    end
    assert.matches("T08:00:00", w:letters().causes[1].oldest_at)
    w:on("/undo-b", 200)
    w:advance(2 * HOUR)
    assert.same(
      { "compensated", 1, 0 },
      { w:get(run.id).status, #w:calls_to "/undo-a", w:letters().total }
    )
  end)

  it("is redriven when `redrive` says", function()
    local w = stuck_world('retries = 0, redrive = "4s"', "unavailable")
    assert.near(4000, w:await_call("/undo-b", 2).at, 1100)
  end)

  for name, case in pairs {
    ["redrive = false"] = { "retries = 0, redrive = false", 500 },
    ["a refusal"] = { "", 400 },
  } do
    it("waits for an operator after " .. name, function()
      local w = stuck_world(table.unpack(case))
      w:advance(100 * HOUR)
      assert.same(
        { "a b c undo-b", json.null },
        { w:trail(), w:letters().dead_letters[1].redrive_at }
      )
    end)
  end

  it(
    "with degrade lets the earlier compensators go on, and keeps the run stuck until it settles",
    function()
      local w, run = stuck_world("degrade = true", 400)
      assert.same(
        { "stuck", "a:compensated b:stuck c:failed", { "b" } },
        { run.status, world.steps(run), run.owed }
      )
      w:on("/undo-b", 200)
      w:act(run.id, "retry")
      assert.same(
        { "compensated", "a b c undo-b undo-a undo-b" },
        { w:settle(run.id).status, w:trail() }
      )
    end
  )

  it("degrades only for the kinds that are listed", function()
    assert.equal(
      "a:compensated b:stuck c:failed",
      world.steps(select(2, stuck_world('degrade = { "rejected" }', 400)))
    )
    assert.equal(
      "a:completed b:stuck c:failed",
      world.steps(select(2, stuck_world('degrade = { "rejected" }', 500)))
    )
  end)

  it("is never itself compensated, whatever its calls did", function()
    local w = world.new [[return saga "test" { step "a" { action = function() end,
      compensate = function() api:post "/first"; api:post "/second" end }, simple "b" }]]
    w:on("*", 400)
    w:on("/first", 200)
    assert.same({ "stuck", "b first second" }, { w:run().status, w:trail() })
  end)
end)

describe("an operator's retry", function()
  it("gives a fresh budget, and is journaled with who, when and why", function()
    local w, run = stuck_world("retries = 1, redrive = false", 500)
    local answer, status = w:act(run.id, "retry", { by = "李雷", reason = "it is back" })
    assert.same({ 200, "compensating" }, { status, answer.status })
    assert.same({ "stuck", 4 }, { w:settle(run.id).status, #w:calls_to "/undo-b" })
    local event = event_of(w, run.id, "step_retried")
    assert.same(
      { "b", "compensate", "李雷", "it is back" },
      { event.step, event.phase, event.by, event.reason }
    )
    assert.matches("^2027%-01%-15T08:00:00", event.at)
  end)

  it("gives a new key only to a call that was refused every time", function()
    local w =
      world.new [[return saga "test" { step "a" { action = function() end, compensation = { retries = 0, redrive = false },
      compensate = function() api:post "/done"; api:post "/refused"; api:post "/unknown" end }, simple "b" }]]
    w:on("/b", 400)
    w:on("/refused", 400, 200)
    w:on("/unknown", 500, 400, 200)
    local id = w:run().id
    for _ = 1, 3 do
      w:act(id, "retry?wait=1m")
      w:restart()
    end
    local function keys(path)
      local numbers, seen, count = {}, {}, 0
      for i, call in ipairs(w:calls_to(path)) do
        count = count + (seen[call.key] and 0 or 1)
        seen[call.key] = seen[call.key] or count
        numbers[i] = seen[call.key]
      end
      return table.concat(numbers)
    end
    assert.same({ "1111", "1222", "111" }, { keys "/done", keys "/refused", keys "/unknown" })
    assert.equal("compensated", w:get(id).status)
  end)

  it("passes its data to the script", function()
    local w = world.new [[return saga "test" { step "a" { action = function() end,
      compensate = function(ctx) api:post("/undo", { to = ctx.operator and ctx.operator.account }) end }, simple "b" }]]
    w:on("*", 400, 400, 200)
    w:act(w:run().id, "retry?wait=1m", { data = { account = 9007199254740993 } })
    assert.same({ "{}", '{"to":9007199254740993}' }, { w.calls[2].body, w.calls[3].body })
  end)

  it("is refused while a redrive is open, and when there is no dead letter", function()
    local w, run = stuck_world("retries = 0", "timeout")
    w:await_call("/undo-b", 2)
    assert.matches("being tried at this moment", w:act(run.id, "retry").detail)
    assert.matches("'a' is not a dead letter", w:act(run.id, "retry", { step = "a" }).detail)
    w:on("/undo-b", 200)
    w:advance(HOUR)
    local problem, status = w:act(run.id, "retry")
    assert.same(
      { 409, "the run has no dead letter: it is compensated" },
      { status, problem.detail }
    )
  end)

  it("is not acknowledged if it could not be stored", function()
    local w, run = stuck_world("", 400)
    w.disk = function() return "fails" end
    assert.equal(503, select(2, w:act(run.id, "retry")))
    w.disk = nil
    w:advance(HOUR)
    assert.equal("a b c undo-b", w:trail())
  end)
end)

describe("an operator's skip", function()
  it("needs a reason, and lets the rollback go on", function()
    local w, run = stuck_world("", 400)
    assert.matches("needs a reason", w:act(run.id, "skip", { reason = " " }).detail)
    assert.matches("unknown option 'resaon'", w:act(run.id, "skip", { resaon = "x" }).detail)
    run = w:act(run.id, "skip?wait=1m", { reason = "paid by hand" })
    assert.same(
      { "compensated", "a:compensated b:skipped c:failed" },
      { run.status, world.steps(run) }
    )
    assert.same(
      { "api", "paid by hand" },
      { event_of(w, run.id, "step_skipped").by, event_of(w, run.id, "step_skipped").reason }
    )
  end)

  it("must name its step when there are several dead letters, whereas a retry takes all", function()
    local w =
      world.new [[return saga "test" { saga.parallel "p" { simple "x", simple "y", simple "z" }, simple "end" }]]
    w:on("*", 200, 200, 200, 400, 400, 400, 400, 200)
    local id = w:run().id
    assert.matches("3 dead letters", w:act(id, "skip", { reason = "r" }).detail)
    w:act(id, "skip", { reason = "r", step = "p.y" })
    assert.equal(
      "p.x:compensated p.y:skipped p.z:compensated end:failed",
      world.steps(w:act(id, "retry?wait=1m"))
    )
  end)

  it("going forward gives the step its result, and its compensation stays owed", function()
    local w = world.new [[return saga "test" {
      step "a" { backoff = "1h", action = function() api:post "/a" end, compensate = function(_, result) api:post("/undo-a", result) end },
      step "b" { action = function(ctx) api:post("/b", ctx.results.a) end } }]]
    w:on("/a", "unavailable")
    w:on("/b", 400)
    local id = w:start().id
    w:advance(1000)
    assert.equal(409, select(2, w:act(id, "skip", { reason = "r" })))
    w:act(id, "skip?wait=1m", { step = "a", reason = "done by hand", data = { txn = 7 } })
    assert.same(
      { "a b undo-a", '{"txn":7}', '{"txn":7}' },
      { w:trail(), w.calls[2].body, w.calls[3].body }
    )
  end)
end)

describe("many dead letters", function()
  local w
  before_each(function()
    w = world.new [[return saga "test" { step "a" { action = function() end,
      compensate = function(ctx) api:post("/undo-" .. ctx.input.why) end }, simple "b" }]]
    w:on("/b", 400)
    w:on("/undo-closed", { 400, { code = "closed" } })
    w:on("/undo-frozen", { 400, { code = "frozen" } })
    for i = 1, 700 do
      w:send("POST", "/v1/sagas/test/runs", { why = i % 7 == 0 and "frozen" or "closed" })
    end
    w:advance(1000)
    w.calls = {}
  end)

  it("are counted by cause, filtered and paged", function()
    local all = w:letters "limit=600"
    assert.same(
      { 700, 600, "closed", 100 },
      { all.total, all.causes[1].count, all.causes[1].code, all.causes[2].count }
    )
    local rest = w:letters("limit=600&after=" .. all.next)
    assert.same({ 600, 100, json.null }, { #all.dead_letters, #rest.dead_letters, rest.next })
    assert.is_true(all.dead_letters[600].run < rest.dead_letters[1].run)
    assert.equal(100, w:letters("saga=test&step=a&kind=rejected&code=frozen").total)
    assert.same(
      { 0, 0, 0 },
      { w:letters("kind=bug").total, w:letters("step=b").total, w:letters("saga=x").total }
    )
    assert.equal("bad_parameter", w:letters("kind=odd").code)
  end)

  it("are replayed at the set rate, once each", function()
    w:on("/undo-closed", 200)
    local progress, status =
      w:request("POST", "/v1/dead-letters/replay?wait=1h", { rate = 50, reason = "bulk" })
    assert.same(
      { 200, 700, 600, 100 },
      { status, progress.total, progress.settled, progress.stuck }
    )
    assert.equal(700, #w.calls)
    assert.near(14000, w.calls[700].at - w.calls[1].at, 100)
    assert.equal("bulk", event_of(w, w.calls[1].headers["saga-run"], "step_retried").reason)
  end)

  it("are replayed by filter, through a crash, once each", function()
    local progress, status =
      w:request("POST", "/v1/dead-letters/replay", { filter = { code = "frozen" }, rate = 10 })
    assert.same({ 202, 100, false }, { status, progress.total, progress.finished })
    w:advance(3050)
    w:restart()
    w:advance(HOUR)
    assert.same({ 100, 100 }, { #w.calls, #w:calls_to "/undo-frozen" })
    assert.is_true(w:request("GET", "/v1/dead-letters/replay/" .. progress.id).finished)
    w:restart()
    assert.equal(
      "unknown_replay",
      w:advance(100) or w:request("GET", "/v1/dead-letters/replay/" .. progress.id).code
    )
  end)

  it("are not all replayed for a filter that is blank", function()
    for _, body in ipairs { { saga = "" }, { filter = { code = " " } } } do
      assert.matches("is blank", w:request("POST", "/v1/dead-letters/replay", body).detail)
    end
  end)

  it("are left alone once a replay is stopped", function()
    local id = w:request("POST", "/v1/dead-letters/replay", { rate = 10 }).id
    w:advance(950)
    w:request("DELETE", "/v1/dead-letters/replay/" .. id)
    w:restart()
    w:advance(HOUR)
    assert.equal(10, #w.calls)
  end)

  it("raise a few alerts that count them all", function()
    w:advance(HOUR)
    local counted = 0
    for _, alert in ipairs(w.mail) do
      counted = counted + alert.json.count
    end
    assert.equal(700, counted)
    assert.is_true(#w.mail <= 2)
  end)
end)

local world = require "spec.support.world"

local function with_options(text)
  return world.new(('return saga "test" { simple "a", simple("b", { %s }) }'):format(text))
end

local function with_action(body)
  return world.new(
    ([[return saga "test" { step "s" {
    action = function(ctx) %s end, compensate = function() api:post("/undo") end } }]]):format(
      body
    )
  )
end

local function gaps(calls)
  local between = {}
  for i = 2, #calls do
    between[i - 1] = calls[i].at - calls[i - 1].ends_at - 4 -- less the two commits
  end
  return between
end

describe("a failed action", function()
  for _, row in ipairs {
    { "timeout", "timeout", 4, true },
    { 408, "timeout", 4, true },
    { 425, "timeout", 4, true },
    { 500, "error", 3, true },
    { 503, "error", 3, true },
    { 302, "error", 3, true },
    { { 200, "{broken" }, "error", 3, true },
    { "unavailable", "unavailable", 6, false },
    { 429, "unavailable", 6, false },
    { 412, "conflict", 2, false },
    { 400, "rejected", 1, false },
    { 404, "rejected", 1, false },
    { 409, "rejected", 1, false },
  } do
    local answer, kind, attempts, compensated = table.unpack(row)
    local name = type(answer) == "table" and "broken JSON" or answer
    it(
      ("with %s is %s, has %d attempts and is%s compensated"):format(
        name,
        kind,
        attempts,
        compensated and "" or " not"
      ),
      function()
        local w = with_options ""
        w:on("/b", answer)
        local run = w:run()
        assert.same(
          { "compensated", kind, attempts },
          { run.status, run.failure.kind, run.steps[2].attempts }
        )
        assert.equal(
          "a " .. ("b "):rep(attempts) .. (compensated and "undo-b " or "") .. "undo-a",
          w:trail()
        )
      end
    )
  end

  for _, row in ipairs {
    { "a bug before any call", [[error "oops"]], {}, false },
    { "a bug after a write", [[api:post("/x"); error "oops"]], {}, true },
    { "a bug after a read", [[api:get("/x"); error "oops"]], {}, false },
    { "a read whose reply is lost", [[api:get("/x")]], { "timeout" }, false },
    { "a readonly POST that fails", [[api:post("/x", {}, { readonly = true })]], { 500 }, false },
    { "a write, then a refused one", [[api:post("/ok"); api:post("/x")]], { 400 }, true },
    { "a caught 500, then a bug", [[pcall(api.post, api, "/x"); error "oops"]], { 500 }, true },
    { "a caught 400, then a bug", [[pcall(api.post, api, "/x"); error "oops"]], { 400 }, false },
    {
      "an accepted 500, then a bug",
      [[api:post("/x", {}, { accept = 500 }); error "oops"]],
      { 500 },
      true,
    },
    { "an unknown attempt, then a refusal", [[api:post("/x")]], { 500, 400 }, true },
    { "an unsent attempt, then a refusal", [[api:post("/x")]], { "unavailable", 400 }, false },
    {
      "a refusal of a call that libcurl sent twice",
      [[api:post("/x")]],
      { { 400, sends = 2 } },
      true,
    },
    { "saga.reject after an answer", [[api:post("/x"); saga.reject "no"]], {}, false },
    {
      "saga.reject after two writes",
      [[api:post("/ok"); api:post("/x"); saga.reject "no"]],
      {},
      true,
    },
    {
      "saga.reject after a write and a read",
      [[api:post("/ok"); api:get("/x"); saga.reject "no"]],
      {},
      true,
    },
    {
      "saga.reject after no answer",
      [[pcall(api.post, api, "/x"); saga.reject "no"]],
      { "timeout" },
      true,
    },
    { "saga.conflict after an answer", [[api:post("/x"); saga.conflict()]], {}, false },
    { "a result that is not JSON", [[api:post("/x"); return print]], {}, true },
  } do
    local name, body, answers, compensated = table.unpack(row)
    it(("is%s compensated after %s"):format(compensated and "" or " not", name), function()
      local w = with_action(body)
      if answers[1] then w:on("/x", table.unpack(answers)) end
      assert.equal("compensated", w:run().status)
      assert.equal(compensated and 1 or 0, #w:calls_to "/undo")
    end)
  end

  it("takes 409 and 412 after an unknown send as timeouts, and keeps the key", function()
    local w = with_options ""
    w:on("/b", "timeout", 409, 412, 200)
    assert.equal("completed", w:run().status)
    assert.equal(w.calls[2].key, w.calls[5].key)
  end)

  it("takes 409 for another call of the step as a refusal", function()
    local w = with_action [[api:post("/x"); api:post("/y")]]
    w:on("/x", "timeout", 200)
    w:on("/y", 409)
    assert.equal("rejected", w:run().failure.kind)
  end)

  it("is sorted by the service's own classify", function()
    local w = world.new [[
      local odd = saga.service("other", { classify = function(response)
        if response.status == 404 then return "ok" end
        if response.body.busy then return "unavailable" end
        if response.body.success == false then return "rejected", response.body.why end
      end })
      return saga "test" { step "a" { action = function() odd:post "/a" end },
        step "b" { action = function() odd:post "/b" end, compensate = function() odd:post "/undo" end } }]]
    w:on("/a", 500, 404)
    w:on("/b", { 200, { busy = true } }, { 200, { success = false, why = "limit" } })
    local run = w:run()
    assert.same(
      { "rejected", "limit", "a a b b" },
      { run.failure.kind, run.failure.code, w:trail() }
    )
  end)

  it("can be caught by the script, with all its fields", function()
    local w = with_action [[
      local _, failed = pcall(api.post, api, "/x")
      api:post("/saw", { failed.kind, failed.code, failed.message, failed.status, failed.body.extra })]]
    w:on("/x", { 402, { error = { code = "card", message = "declined" }, extra = 7 } })
    assert.equal("completed", w:run().status)
    assert.equal('["rejected","card","declined",402,7]', w.calls[2].body)
  end)
end)

describe("retries", function()
  it("as a count are one budget for timeout, error and unavailable", function()
    local w = with_options "retries = 2"
    w:on("/b", 500, "unavailable", "timeout", 200)
    assert.equal("timeout", w:run().failure.kind)
    assert.equal(3, #w:calls_to "/b")
  end)

  it("by kind leave the other kinds their defaults", function()
    local w = with_options "retries = { error = 0, rejected = 1 }"
    w:on("/b", "timeout", 400, 500, 200)
    assert.equal("error", w:run().failure.kind)
    assert.equal(3, #w:calls_to "/b")
  end)

  it("come from the saga's defaults unless the step has its own", function()
    local w = world.new [[return saga "test" { defaults = { retries = 1, timeout = "3s" },
      simple("a", { retries = 4 }), simple "b" }]]
    w:on("/a", 500, 500, 500, 200)
    w:on("/b", 500)
    w:run()
    assert.equal("a a a a b b undo-b undo-a", w:trail())
    assert.equal(3000, w.calls[1].timeout)
  end)

  it("wait 200 ms, doubled up to a minute, give or take a quarter", function()
    local w = with_options "retries = 12"
    w:on("/b", 500)
    w:run()
    local exact = 0
    for i, gap in ipairs(gaps(w:calls_to "/b")) do
      local nominal = math.min(200 << (i - 1), 60000)
      assert.near(nominal, gap, nominal / 4 + 4)
      exact = exact + (math.abs(gap - nominal) <= 4 and 1 or 0)
    end
    assert.is_true(exact < 4)
  end)

  it("follow a list of waits, whose last repeats", function()
    local w = with_options [[retries = 3, backoff = { "1s", 5 }]]
    w:on("/b", 500)
    w:run()
    for i, wait in ipairs { 1000, 5000, 5000 } do
      assert.near(wait, gaps(w:calls_to "/b")[i], 4)
    end
  end)

  it("wait as long as Retry-After asks", function()
    local w = with_options ""
    w:on("/b", { 429, retry_after = 120000 }, 200)
    w:run()
    assert.near(120000, gaps(w:calls_to "/b")[1], 4)
  end)
end)

describe("an attempt's timeout", function()
  it("is shared by its calls", function()
    local w = with_action [[api:post("/x"); api:post("/y")]]
    w:on("/x", { 200, delay = 7000 })
    w:run()
    assert.same({ 10000, 3000 }, { w.calls[1].timeout, w.calls[2].timeout })
  end)

  it("ends a script that catches it and calls again", function()
    local w = with_action [[while true do pcall(api.post, api, "/x") end]]
    w:on("/x", "timeout")
    assert.equal("timeout", w:run().failure.kind)
    assert.equal("x x x x undo", w:trail())
  end)
end)

describe("a failed compensator", function()
  it("has a budget of its own", function()
    local w = with_options "retries = 0"
    w:on("/b", 500)
    w:on("/undo-b", 500, 500, 200)
    assert.equal("compensated", w:run().status)
    assert.equal("a b undo-b undo-b undo-b undo-a", w:trail())
  end)

  it("leaves the run stuck when that runs out, and holds back the earlier ones", function()
    local w = with_options [[retries = 0, compensation = { retries = 1, timeout = "2s" }]]
    w:on("/b", 500)
    w:on("/undo-b", "timeout")
    local run = w:run()
    assert.same({ "stuck", "a:completed b:stuck" }, { run.status, world.steps(run) })
    assert.same({ "error", "timeout" }, { run.failure.kind, run.steps[2].failure.kind })
    assert.equal(2000, w.calls[3].timeout)
    w:restart()
    w:advance(10000)
    assert.equal("a b undo-b undo-b", w:trail())
    assert.equal(run.id, w:request("GET", "/v1/runs?status=stuck").runs[1].id)
  end)

  it("does not hold back a parallel branch", function()
    local w = world.new [[return saga "test" { simple "a",
      saga.parallel "p" { simple "x", saga.sequence "s" { simple "y", simple "z" } }, simple "end" }]]
    w:on("/end", 400)
    w:on("/undo-x", 400)
    w:on("/undo-y", 500, 200)
    assert.equal(
      "a:completed p.x:stuck p.s.y:compensated p.s.z:compensated end:failed",
      world.steps(w:run())
    )
  end)
end)

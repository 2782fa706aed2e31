local world = require "spec.support.world"

local YES, NO =
  { ok = true, result = { n = 7 } }, { ok = false, code = "sold_out", message = "卖完了" }

local function deferring(more, body)
  local w = world.new(
    ([[return saga "test" { %s simple "a",
    step "b" { action = function() %s; api:post "/never" end, compensate = function(_, result) api:post("/undo-b", { result = result }) end },
    simple "c", output = function(ctx) return ctx.results.b end }]]):format(
      more or "",
      body or 'pcall(api.post, api, "/b")'
    )
  )
  w:on("/b", 202)
  return w
end

local function started(w)
  local id = w:start().id
  local call = w:await_call "/b"
  w:advance(2000)
  return id, call
end

describe("a 202", function()
  it("keeps a refusal's message that is not text, as JSON", function()
    local w = deferring()
    local id, call = started(w)
    w:call_back(call, { ok = false, code = 7, message = { text = "no stock" } })
    local failure = w:settle(id).failure
    assert.same({ "7", '{"text":"no stock"}' }, { failure.code, failure.message })
  end)

  it("ends its function, and the callback gives the step's result, also after a restart", function()
    local w = deferring()
    local id, call = started(w)
    assert.same(
      { "waiting", "a:completed b:waiting" },
      { w:get(id).status, world.steps(w:get(id)) }
    )
    w:restart()
    assert.same({ counted = true }, (w:call_back(call, YES)))
    assert.same({ { n = 7 }, "a b c" }, { w:settle(id).output, w:trail() })
  end)

  it("is rejected with no effect if the callback says no", function()
    local w = deferring()
    local id, call = started(w)
    w:call_back(call, NO)
    assert.same(
      { step = "b", kind = "rejected", code = "sold_out", message = "卖完了" },
      w:settle(id).failure
    )
    assert.equal("a b undo-a", w:trail())
  end)

  it("is still compensated then if an earlier call of the step had an effect", function()
    local w = deferring("", 'api:post "/first"; api:post "/b"')
    local id, call = started(w)
    w:call_back(call, NO)
    assert.equal("a first b undo-b undo-a", w:settle(id) and w:trail())
  end)

  it(
    "is a timeout when the callback is overdue: sent again with the same key and URL, then compensated",
    function()
      local w = deferring 'defaults = { callback_timeout = "1m", retries = 1 },'
      local run = w:run()
      assert.same(
        { "timeout", "callback_overdue", "a b b undo-b undo-a" },
        { run.failure.kind, run.failure.code, w:trail() }
      )
      assert.same({ w.calls[2].key, w.calls[2].callback }, { w.calls[3].key, w.calls[3].callback })
      assert.near(60200, w.calls[3].at, 100)
    end
  )

  it("waits five minutes by default", function()
    local w = deferring()
    w:start()
    assert.near(300200, w:await_call("/b", 2).at, 100)
  end)

  it("is a success for a call or service whose 202 means done", function()
    local w = world.new [[local other = saga.service("other", { accepted = "done" })
      return saga "test" { step "s" { action = function() api:post("/x", {}, { accepted = "done" }); other:post "/y" end } }]]
    w:on("*", 202)
    assert.same({ "completed", "x y" }, { w:run().status, w:trail() })
  end)

  it(
    "is unknown at a cancel, so it is compensated at once, and its callback is then late",
    function()
      local w = deferring()
      local id, call = started(w)
      assert.equal("compensated", w:act(id, "cancel?wait=1m").status)
      assert.same(
        { { counted = false }, "a b undo-b undo-a" },
        { w:call_back(call, YES), w:trail() }
      )
    end
  )
end)

describe("a callback", function()
  for name, answer in pairs {
    ["the 202"] = { 202, delay = 5000 },
    ["a reply that is lost"] = "timeout",
  } do
    it("counts before " .. name .. ", but the next step waits for the attempt", function()
      local w = deferring("", 'api:post "/b"')
      w:on("/b", answer)
      local id, call = started(w)
      assert.is_true(w:call_back(call, YES).counted)
      assert.same({ { n = 7 }, "a b c" }, { w:settle(id).output, w:trail() })
      assert.is_true(w.calls[3].at > call.ends_at)
    end)
  end

  it("that came early survives a crash before the 202", function()
    local w = deferring()
    w:on("/b", "timeout")
    local id, call = started(w)
    w:call_back(call, YES)
    w:restart()
    assert.same({ { n = 7 }, "a b c" }, { w:settle(id).output, w:trail() })
  end)

  it("speaks only for its own call", function()
    local w = deferring("", 'pcall(api.post, api, "/first"); api:post "/b"')
    w:on("/first", 500)
    w:on("/b", { 422, delay = 5000 })
    local id, call = started(w)
    w:call_back(w.calls[2], YES)
    w:call_back(call, NO)
    assert.same({ "rejected", "a first b undo-b undo-a" }, { w:settle(id).failure.kind, w:trail() })

    w = deferring("", 'api:post "/first"; api:post "/b"')
    id = started(w)
    assert.same({ false, "waiting" }, { w:call_back(w.calls[2], YES).counted, w:get(id).status })
  end)

  it("counts during a backoff", function()
    local w = deferring('defaults = { backoff = "1h" },', 'api:post "/b"')
    w:on("/b", 500)
    local id, call = started(w)
    w:call_back(call, NO)
    assert.same({ "sold_out", "a b undo-a" }, { w:settle(id).failure.code, w:trail() })
  end)

  it("that comes twice, or late, is kept in the journal and changes nothing", function()
    local w = deferring()
    w:on("/c", { 200, delay = 1000 })
    local id, call = started(w)
    w:call_back(call, YES)
    assert.is_false(w:call_back(call, NO).counted)
    local run = w:settle(id)
    w:restart()
    assert.is_false(w:call_back(call, { ok = true, result = 8 }).counted)
    local events = w:journal(id)
    assert.same({ "callback_ignored", 8 }, { events[#events].type, events[#events].result })
    assert.same({ run, "a b c" }, { w:get(id), w:trail() })
  end)

  it(
    "is refused, and not journaled, unless its URL is for that very run, step and phase",
    function()
      local w = deferring()
      local id, call = started(w)
      local length, other_run = #w:journal(id), w:start().id
      local url, proof_of_a = call.callback, w.calls[1].callback:match "[^.]*$"
      for _, forged in ipairs {
        url:sub(1, -2) .. (url:sub(-1) == "0" and "1" or "0"),
        url:sub(1, -2),
        (url:gsub("[^.]*$", proof_of_a, 1)),
        (url:gsub("action", "compensate")),
        (url:gsub("%.62%.", ".63.")),
        (url:gsub(id:gsub("-", "%%-"), other_run)),
        (url:gsub("callbacks/%x", "callbacks/f")),
        "/v1/callbacks/" .. id,
        "/v1/callbacks/...",
      } do
        assert.equal("unknown_callback", w:request("POST", forged, YES).code, forged)
      end
      for _, body in ipairs { "", "{", "[]", '{"ok":"yes"}' } do
        assert.equal(400, select(2, w:call_back(call, body)))
      end
      assert.same({ length, "waiting" }, { #w:journal(id), w:get(id).status })
      assert.is_nil(select(3, w:request("GET", "/v1/runs/" .. id .. "/journal")):find "secret")
    end
  )

  describe("for a compensator", function()
    local w, id, call
    before_each(function()
      w =
        world.new [[return saga "test" { simple "a", simple("b", { compensation = { retries = 0, redrive = false } }), simple "c" }]]
      w:on("/c", 400)
      w:on("/undo-b", 202)
      id = w:start().id
      call = w:await_call "/undo-b"
      w:advance(2000)
    end)

    it("is awaited before the earlier ones run", function()
      assert.same({ "compensating", "a b c undo-b" }, { w:get(id).status, w:trail() })
      assert.is_false(w:call_back(w.calls[2], YES).counted)
      w:call_back(call, { ok = true })
      assert.equal("compensated", w:settle(id).status)
    end)

    it("makes a dead letter if it says no, once, and a retry then has a new key", function()
      w:call_back(call, NO)
      assert.is_false(w:call_back(call, NO).counted)
      assert.equal("sold_out", w:letters().dead_letters[1].code)
      w:act(id, "retry")
      local again = w:await_call("/undo-b", 2)
      assert.not_equal(call.key, again.key)
      assert.same(
        { false, true },
        { w:call_back(call, NO).counted, w:call_back(again, NO).counted }
      )
    end)

    it("settles the dead letter that it was overdue for", function()
      assert.equal("stuck", w:settle(id).status)
      assert.is_true(w:call_back(call, { ok = true }).counted)
      assert.same({ "compensated", 0 }, { w:settle(id).status, w:letters().total })
    end)
  end)
end)

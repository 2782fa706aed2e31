local text = require "skald.text"
local world = require "spec.support.world"

describe("a business key", function()
  local ONE = [[return saga "test" { simple "a" }]]

  it("gives the same run for an equal input, however it is spelt, across restarts", function()
    local w = world.new(ONE)
    local first = w:run('{"a":1,"b":[2,"é"]}', "order-1")
    w:restart()
    local again, status = w:start('{ "b": [2, "\\u00e9"],\r\n "a": 1 }', '"order-1"')
    assert.same({ first.id, 200, "order-1" }, { again.id, status, again.key })
    assert.equal("a", w:trail())
  end)

  it("refuses another input", function()
    local w = world.new(ONE)
    local first = w:start({ n = 1 }, "k")
    local problem, status = w:start({ n = 2 }, "k")
    assert.same({ 422, "key_reused" }, { status, problem.code })
    assert.matches(first.id, problem.detail, nil, true)
  end)

  it("gives one run when starts race within one commit", function()
    local w, requests = world.new(ONE), {}
    for i = 1, 20 do
      requests[i] = w:send("POST", "/v1/sagas/test/runs?wait=5s", { n = i % 2 }, "k")
    end
    w:advance(1000)
    for i, request in ipairs(requests) do
      assert.equal(i % 2 == 1 and 200 or 422, request.status)
    end
    assert.same({ "a", requests[1].reply }, { w:trail(), requests[19].reply })
  end)

  it(
    "finds its run even when a newer version would refuse the input, or the saga is gone",
    function()
      local w = world.new(ONE)
      local first = w:run({ old = true }, "k")
      w:restart [[return saga "test" { input = { new = "string" }, simple "a" }]]
      assert.equal(first.id, w:start({ old = true }, "k").id)
      assert.equal("bad_input", w:start({ old = true }, "other").code)
      w:restart(false)
      assert.equal(first.id, w:start({ old = true }, "k").id)
      assert.equal("unknown_saga", w:start({ old = true }, "other").code)
    end
  )

  it("is not needed", function()
    local w = world.new(ONE)
    assert.is_true(w:start().id < w:start().id)
  end)

  it("must be short, printable UTF-8", function()
    local w = world.new(ONE)
    for _, key in ipairs { "", '""', ("k"):rep(256), "a\tb", "\xff" } do
      assert.equal("bad_key", w:start({}, key).code)
    end
    assert.equal('订单 "1"', w:start({}, [["订单 \"1\""]]).key)
  end)
end)

describe("a call's key", function()
  local function with_action(body)
    return world.new(
      ([[local other = saga.service "other"
      local function calls(ctx) %s end
      return saga "test" { step "s" { action = calls, compensate = calls }, step "t" { action = calls }, simple "end" }]]):format(
        body
      )
    )
  end

  it("differs by run, step, phase, service, method, path and repeat", function()
    local w =
      with_action [[api:post("/x"); api:post("/x"); api:put("/x"); api:post("/y"); other:post("/x")]]
    w:on("/end", 400)
    w:run()
    w:run()
    local seen = {}
    for _, call in ipairs(w.calls) do
      assert.matches('^"%x+%-%x+%-8%x+%-[89ab]%x+%-%x+"$', call.key)
      assert.is_nil(seen[call.key])
      seen[call.key] = true
    end
    assert.equal(32, #w.calls)
  end)

  it("follows a recipe that stored runs rely on", function()
    local w = world.new [[return saga "test" { simple "a" }]]
    local id = w:run().id
      :gsub("-", "")
      :gsub("..", function(hex) return string.char(tonumber(hex, 16)) end)
    local hex = text.digest((">s4s4s4s4s4s4"):pack(id, "a", "action", "api", "POST", "/a"))
    local variant = ("%x"):format(tonumber(hex:sub(17, 17), 16) & 3 | 8)
    local expected = hex:sub(1, 12) .. "8" .. hex:sub(14, 16) .. variant .. hex:sub(18, 32)
    assert.equal(expected, (w.calls[1].key:gsub('["-]', "")))
  end)

  it("stays the same on a retry, even if other calls come and go", function()
    local w = with_action [[if ctx.attempt == 2 then api:get("/look") end; api:post("/x")]]
    w:on("/x", 500, 200)
    w:run()
    local first, second = table.unpack(w:calls_to "/x")
    assert.equal(first.key, second.key)
    assert.same({ "1", "2" }, { first.headers["saga-attempt"], second.headers["saga-attempt"] })
  end)

  it("is new after a conflict for that call alone, also across a restart", function()
    local w = with_action [[api:post("/x"); api:post("/y")]]
    w:on("/y", 412, 200)
    local id = w:start().id
    w:advance(50)
    w:restart()
    w:settle(id)
    assert.equal(w.calls[1].key, w.calls[3].key)
    assert.not_equal(w.calls[2].key, w.calls[4].key)
  end)

  it("is kept after saga.conflict if an earlier send may have gone through", function()
    local w = with_action [[api:post("/x"); if ctx.attempt == 2 then saga.conflict() end]]
    w:on("/x", 500, 200)
    w:run()
    assert.equal(w.calls[1].key, w.calls[3].key)
  end)

  it("can be the caller's own", function()
    local w = with_action [[api:post("/x", {}, { key = 'order "7"' })]]
    w:run()
    assert.equal([["order \"7\""]], w.calls[1].key)
  end)
end)

local world = require "spec.support.world"

local TWO = [[return saga "test" { simple "a", simple "b" }]]

describe("an alert", function()
  it("is not raised by a declined action, or a compensator that recovers", function()
    local w = world.new(TWO)
    w:on("/b", 402)
    w:on("/undo-a", 500, 200)
    w:run()
    w:advance(60000)
    assert.same({}, w.mail)
  end)

  it("is raised by a bug", function()
    local w = world.new [[return saga "test" { step "a" { action = function() error "oops" end } }]]
    local run = w:run({}, "k")
    w:advance(100)
    local alert = w.mail[1].json
    assert.same(
      { "bug", "CRITICAL", run.id, "k", "a", "test.lua:1: oops", 1 },
      { alert.type, alert.level, alert.run, alert.key, alert.step, alert.message, alert.count }
    )
  end)

  it("goes out at once, and those of the same cause after it go out as one", function()
    local w = world.new(TWO)
    w:on("*", function(call) return call.path == "/a" and 200 or 400 end)
    for _ = 1, 5 do
      w:run()
      w:advance(1000)
    end
    assert.equal(1, #w.mail)
    w:advance(60000)
    w:run()
    w:advance(100)
    assert.same({ 1, 4, 1 }, { w.mail[1].json.count, w.mail[2].json.count, w.mail[3].json.count })
    assert.near(10000, w.mail[2].at - w.mail[1].at, 20)
  end)

  it("is delivered in the end, through a failing webhook and a crash at any moment", function()
    for crash_at = 1, 40 do
      local w = world.new(TWO)
      w:on("*", function(call) return call.path == "/a" and 200 or 400 end)
      w:on("pager", 500, "timeout", 200)
      w:start()
      for _ = 1, crash_at do
        w:step(w:now() + 20000)
      end
      w:restart()
      w:advance(3600000)
      assert.same({ 200, "dead_letter" }, { w.mail[#w.mail].status, w.mail[#w.mail].json.type })
      assert.is_true(#w.mail <= 4)
    end
  end)
end)

describe("a caller who asks to be notified", function()
  it("gets the run when it has ended, under one key, until the service takes it", function()
    local w = world.new(TWO)
    w:on("/b", 200, 400)
    w:on("shop", 503, 200)
    local completed = w:request("POST", "/v1/sagas/test/runs?notify=shop&wait=1m")
    w:advance(100)
    w:restart()
    w:advance(5000)
    local compensated = w:request("POST", "/v1/sagas/test/runs?notify=shop&wait=1m")
    w:run()
    w:advance(3600000)
    assert.same({ 3, w.mail[1].key }, { #w.mail, w.mail[2].key })
    assert.same({ completed, compensated }, { w.mail[2].json, w.mail[3].json })
  end)
end)

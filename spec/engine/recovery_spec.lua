local world = require "spec.support.world"

local TWO = [[return saga "test" {
  step "a" {
    action = function(ctx) return api:post("/a", { id = ctx:uuid "x", at = ctx.started_at, ["in"] = ctx.input }) end,
    compensate = function(_, result) api:post("/undo-a", { known = result ~= nil }) end },
  simple("b", { retries = 1 }) }]]

describe("after a crash", function()
  it("an open attempt is tried again with the same key and bytes", function()
    local w = world.new(TWO)
    local id = w:start({ z = 1, y = 2, x = { 3 } }).id
    w:await_call "/a"
    w:restart()
    assert.equal("completed", w:settle(id).status)
    assert.equal("a a b", w:trail())
    assert.same({ w.calls[1].key, w.calls[1].body }, { w.calls[2].key, w.calls[2].body })
  end)

  it("the step is unknown, so it is compensated even if the next attempt is refused", function()
    local w = world.new(TWO)
    w:on("/a", 200, 400)
    local id = w:start().id
    w:await_call "/a"
    w:restart()
    w:settle(id)
    assert.equal("a a undo-a", w:trail())
    assert.equal('{"known":false}', w.calls[3].body)
  end)

  it("no retry is spent, and spent ones stay spent", function()
    local w = world.new(TWO)
    w:on("/b", 500)
    local id = w:start().id
    for count = 1, 5 do
      w:await_call("/b", count)
      w:restart()
    end
    w:await_call("/b", 6)
    w:advance(50)
    w:restart()
    assert.equal("compensated", w:settle(id).status)
    assert.equal(7, #w:calls_to "/b")
  end)

  it("an open attempt of a run that is stopping is compensated, not repeated", function()
    local w = world.new [[return saga "test" { saga.parallel "p" { simple "a", simple "b" } }]]
    w:on("/a", "timeout")
    w:on("/b", 400)
    local id = w:start().id
    w:advance(100)
    w:restart()
    assert.equal("compensated", w:settle(id).status)
    assert.equal("a b undo-a", w:trail())
  end)

  for name, text in pairs { edited = [[return saga "test" { simple "new" }]], deleted = false } do
    it("a run finishes on its own version though the script was " .. name, function()
      local w = world.new(TWO)
      local started = w:start()
      w:restart(text)
      w:await_call "/b"
      local run = w:settle(started.id)
      assert.same({ "completed", started.version }, { run.status, run.version })
      assert.equal(0, #w:calls_to "/new")
    end)
  end

  for _, fails in ipairs { false, true } do
    it(
      ("at any moment, a run that %s ends as it would have"):format(fails and "fails" or "succeeds"),
      function()
        local steps_without_crash
        for crash_at = 0, math.huge do
          local w = world.new(TWO)
          w:on("/b", fails and 400 or 200)
          local request = w:send("POST", "/v1/sagas/test/runs?wait=1m", {}, "k")
          for _ = 1, crash_at do
            w:step(1000)
          end
          steps_without_crash = request.status and crash_at
          w:restart()
          local run = w:run({}, "k")
          assert.equal(fails and "compensated" or "completed", run.status)
          assert.matches(fails and "^a[ a]* b[ b]* undo.*a$" or "^a[ a]* b[ b]*$", w:trail())
          assert.equal(1, #w:request("GET", "/v1/runs").runs)
          if steps_without_crash then break end
        end
        assert.is_true(steps_without_crash > 6)
      end
    )
  end
end)

describe("when commits fail", function()
  it("a start is not acknowledged and nothing is sent", function()
    local w = world.new(TWO)
    w.disk = function() return "fails" end
    local problem, status = w:start()
    w.disk = nil
    w:advance(60000)
    assert.same({ 503, "the disk is full", "" }, { status, problem.detail, w:trail() })
  end)

  it("the next step is not sent, no result is shown, and the run goes on once they work", function()
    local w = world.new(TWO)
    local id = w:start().id
    w.disk = function() return "fails" end
    w:advance(60000)
    assert.same({ "a", "a:running" }, { w:trail(), world.steps(w:get(id)) })
    w.disk = nil
    w:advance(5000)
    assert.same({ "a a b", "completed" }, { w:trail(), w:get(id).status })
  end)

  it("one that was written after all is not decided twice", function()
    local w = world.new(TWO)
    w.disk = function(number) return number == 2 and "unconfirmed" end
    assert.equal("completed", w:run().status)
    assert.equal("a b", w:trail())
  end)

  it("a start that was written after all runs without being asked for again", function()
    local w = world.new(TWO)
    w.disk = function(number) return number == 1 and "unconfirmed" end
    assert.equal(503, select(2, w:start()))
    w:advance(5000)
    assert.equal("a b", w:trail())
  end)
end)

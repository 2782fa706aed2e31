-- A machine with `steer`, which makes every decision of its run.

local world = require "spec.support.world"

-- `steer` is a function's body. Each piece of news is shown in the run's details.
local function steered(steer, more)
  return world.new(([[return saga "test" { %s saga.machine "m" {
    steer = function(ctx, news, flow)
      local memory = flow.memory
      memory.heard = (memory.heard and memory.heard .. " " or "") .. news.type .. (news.failure and ":" .. news.failure.kind or "")
      flow:save "heard"
      flow:show(memory.heard)
      %s
    end,
    simple("a", { retries = 0 }), simple "b",
  } }]]):format(more or "", steer))
end

local ROLLS_BACK = [[
  if news.type == "start" then flow:visit "a"; flow:visit "b" end
  if news.type == "rollback" then memory.back = true; flow:save "back" end
  if flow.busy > 0 then return end
  if not memory.back then return flow:complete "done" end
  if news.phase == "compensate" then return flow:fail() end
  flow:undo(1)
]]

describe("a steered run", function()
  it("gives a compensator the large result of the visit's latest try", function()
    local w = world.new [[return saga "test" { saga.machine "m" {
      steer = function(_, news, flow)
        flow:save("nothing", "there")
        if news.type == "start" then return flow:visit "a" end
        if news.phase == "action" then return flow:undo(1) end
        if flow.memory.again then return flow:fail() end
        flow.memory.again = true; flow:save "again"; flow:again(1)
      end,
      simple("a", { compensate = function(_, result) api:post("/undo-a", { result.n }) end }) } }]]
    local pad = ("x"):rep(3000)
    w:on("/a", { 200, { n = 1, pad = pad } }, { 200, { n = 2, pad = pad } })
    w:run()
    assert.same(
      { "a undo-a a undo-a", "[1]", "[2]" },
      { w:trail(), w.calls[2].body, w.calls[4].body }
    )
  end)

  it("hears of each visit's end, and compensates nothing by itself", function()
    local w = steered [[
      if news.type == "start" then return flow:visit("a", { n = 1 }) end
      if news.step == "a" then return flow:visit "b" end
      flow:fail { code = "no", message = news.failure.message, visit = news.visit }]]
    w:on("/b", { 400, { message = "refused" } })
    local run = w:run()
    assert.same(
      { "compensated", "a b", "start visit visit:rejected" },
      { run.status, w:trail(), run.details }
    )
    assert.same(
      { step = "m[2].b", kind = "rejected", code = "no", message = "refused" },
      run.failure
    )
  end)

  it(
    "tries a visit again under the same key if it may have arrived, and under a new one if not",
    function()
      local w = steered [[
      if news.type == "start" then return flow:visit "a" end
      memory.tries = (memory.tries or 0) + 1; flow:save "tries"
      if memory.tries == 4 then return flow:complete() end
      flow:again(1, nil, "10s")]]
      w:on("/a", 400, 500, 200, 200)
      assert.equal("m[1].a:completed", world.steps(w:run()))
      local calls = w.calls
      assert.same(
        { false, true, false },
        { calls[1].key == calls[2].key, calls[2].key == calls[3].key, calls[3].key == calls[4].key }
      )
      assert.near(30000, calls[4].at, 100)
    end
  )

  it("sends a compensation as that of the visit", function()
    local w = steered(ROLLS_BACK)
    local id = w:run().id
    w:act(id, "compensate", {})
    assert.equal("m[1].a:compensated m[2].b:completed", world.steps(w:settle(id)))
    assert.same({ "m[1].a", "compensate" }, { w.calls[3].step, w.calls[3].headers["saga-phase"] })
  end)

  it("hears of a deadline, which ends backoffs but not open attempts", function()
    local w = steered(ROLLS_BACK, 'deadline = "1s",')
    w:on("/a", { 200, delay = 3000 })
    w:on("/b", { 500, retry_after = 60000 })
    local run = w:run()
    assert.same(
      { "compensated", "deadline", "start rollback visit:error visit visit" },
      { run.status, run.failure.kind, run.details }
    )
    assert.equal("a b undo-a", w:trail())
  end)

  it("is rolled back by its parent", function()
    local w = steered(ROLLS_BACK)
    w:deploy('return saga "parent" { saga.child "c" { saga = "test" }, simple "last" }', "parent")
    w:on("/last", 400)
    assert.equal("compensated", w:settle(w:request("POST", "/v1/sagas/parent/runs").id).status)
    assert.equal("a b last undo-a", w:trail())
  end)

  it("parks, and hears of a redrive, a retry and a skip with their data", function()
    local w = steered [[
      if news.type == "skip" then return flow:complete(news.data) end
      flow:park { code = "held", redrive = news.type == "start" and "1m" or nil }]]
    local id = w:run().id
    assert.same(
      { "m", "held" },
      { w:letters().dead_letters[1].step, w:letters().dead_letters[1].code }
    )
    w:advance(600000)
    w:act(id, "retry", {})
    w:act(id, "skip", { reason = "x", data = 5 })
    local run = w:settle(id)
    assert.same({ 5, "start retry retry skip", 0 }, { run.output, run.details, w:letters().total })
  end)

  it(
    "is a dead letter at a bug in `steer`, and hears the same news from a mended version",
    function()
      local body = 'if news.type == "start" then return flow:visit "a" end; %s'
      local w = steered(body:format "error 'oops'")
      local id = w:run().id
      assert.equal("bug", w:letters().dead_letters[1].kind)
      w:deploy(steered(body:format "flow:complete()").text)
      w:act(id, "retry", { latest = true })
      assert.same({ "completed", "start visit" }, { w:settle(id).status, w:get(id).details })
    end
  )

  it("hears of a rollback before the news at which it has a bug", function()
    local w = steered [[
      if news.type == "start" then return flow:visit "a" end
      if not ctx.failure then error "oops" end
      if news.phase == "action" then flow:undo(1) end
      if news.phase == "compensate" then flow:fail() end
    ]]
    local id = w:run().id
    w:act(id, "cancel")
    assert.same(
      { "compensated", "start rollback visit visit" },
      { w:settle(id).status, w:get(id).details }
    )
  end)

  it("remembers only what was stored, whichever commit fails", function()
    for commit = 2, 5 do
      for _, fate in ipairs { "fails", "unconfirmed" } do
        local w = steered 'if flow.visits < 4 then return flow:visit "a" end; flow:complete()'
        w.disk = function(number) return number == commit and fate end
        assert.equal("start visit visit visit visit", w:run().details)
      end
    end
  end)

  it("is refused orders that make no sense", function()
    for body, problem in pairs {
      [""] = "must order a visit",
      ['flow:visit "c"'] = "cannot be 'c'",
      ['flow:visit "a"; flow:complete()'] = "while a visit is under way",
      ["flow:again(1)"] = "has not ended, or there is none",
    } do
      assert.matches(problem, steered(body):run().failure.message)
    end
    assert.error_matches(function() steered("", 'simple "x",') end, "only node")
  end)
end)

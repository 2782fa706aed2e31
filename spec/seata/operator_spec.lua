-- What an operator can do with a Seata run.

local json = require "skald.json"
local seata = require "spec.support.seata"

local abc, acted, statuses, BACK = seata.abc, seata.acted, seata.statuses, seata.BACK

describe("an operator of a Seata run", function()
  local function stuck_at_b(top)
    local w = seata.world(abc { B = { Catch = json.null } }, nil, top)
    w:on("/b", 500, 200)
    local run = w:run { x = 1 }
    assert.equal("stuck UN", statuses(run))
    return w, run
  end

  for action, wanted in pairs {
    retry = { "completed SU", "a b b c" },
    skip = { "completed SU", "a b c" },
    cancel = { "compensated UN/SU", "a b undo-b undo-a" },
    compensate = { "compensated UN/SU", "a b undo-b undo-a" },
  } do
    it("can " .. action .. " it, with other parameters", function()
      local w, run = stuck_at_b()
      w:restart()
      assert.same(wanted, { statuses(acted(w, run, action, { x = 2 })), w:trail() })
      assert.same({ "[2]", 0 }, { w.calls[#w.calls].body, w:letters().total })
    end)
  end

  it("removes a parameter for good with a null", function()
    local w, run = stuck_at_b()
    w:on("/b", 500, 200)
    acted(w, run, "retry", { x = json.null })
    w:restart()
    assert.same(
      { "completed SU", "[null]" },
      { statuses(acted(w, run, "retry")), w.calls[#w.calls].body }
    )
  end)

  it("need do nothing under RecoverStrategy Forward", function()
    for strategy, wanted in pairs { Forward = "completed SU", Compensate = "stuck UN" } do
      local w, run = stuck_at_b { RecoverStrategy = strategy }
      w:advance(60000)
      assert.equal(wanted, statuses(w:get(run.id)))
    end
  end)

  it("can cancel it in the middle of a call, or of a wait to retry", function()
    for _, answer in ipairs { { 200, delay = 3000 }, 500 } do
      local w = seata.world(abc {
        B = {
          Retry = {
            { Exceptions = { "java.lang.Throwable" }, MaxAttempts = 1, IntervalSeconds = 600 },
          },
        },
      })
      w:on("/b", answer)
      local run = w:start()
      w:advance(1000)
      assert.same(
        { "compensated UN/SU", "a b undo-b undo-a", true },
        { statuses(acted(w, run, "cancel")), w:trail(), w:now() < 5000 }
      )
    end
  end)

  it("never sends it forward once a step may have been undone", function()
    local w = seata.world(abc())
    w:on("/c", "unavailable", 200)
    w:on("/undo-a", "unavailable", 200)
    local run = w:run()
    assert.same(
      { "stuck UN/UN", "compensated UN/SU" },
      { statuses(run), statuses(acted(w, run, "retry")) }
    )
    assert.equal("a b c undo-b undo-a undo-a", w:trail())
  end)

  it("can send it forward if its compensation has done nothing", function()
    local w = seata.world(abc { UndoC = { Catch = BACK } })
    w:on("/c", 500, 200)
    w:on("/undo-c", "unavailable")
    local run = w:run()
    assert.same(
      { "stuck UN/FA", "completed SU/FA" },
      { statuses(run), statuses(acted(w, run, "retry")) }
    )
  end)

  it("can skip a compensation that fails, or that is missing", function()
    for _, change in ipairs { {}, { B = { CompensateState = "", IsForUpdate = true } } } do
      local w = seata.world(abc(change))
      w:on("/undo-b", 500)
      local run = acted(w, w:run(), "compensate")
      assert.equal("stuck", run.status)
      assert.same(
        { "compensated SU/SU", 1, 1 },
        { statuses(acted(w, run, "skip")), #w:calls_to "/undo-a", #w:calls_to "/undo-c" }
      )
    end
  end)

  it("can move it to a mended file", function()
    local w, run = stuck_at_b()
    w:request("PUT", "/v1/sagas/test", seata.bundle(abc { B = { ServiceMethod = "mended" } }))
    w:act(run.id, "retry", { latest = true })
    assert.same({ "completed SU", "a b mended c" }, { statuses(w:settle(run.id)), w:trail() })
  end)
end)

-- Seata's loops and sub-machines.

local json = require "skald.json"
local options = require "skald.options"
local seata = require "spec.support.seata"

local abc, acted, statuses, task = seata.abc, seata.acted, seata.statuses, seata.task

describe("a Seata loop", function()
  local function looping(more)
    local loop = options.merge({ Collection = "$.[items]", Parallel = 2 }, more)
    return seata.world(abc {
      B = {
        Loop = loop,
        Input = { "$.[loopElement]", "$.[loopCounter]" },
        Output = { got = "$.#root" },
      },
    })
  end
  local ITEMS = { items = { "p", "q", "r", "s" } }

  it("runs so many at a time, and collects their outputs in order", function()
    local w = looping()
    w:on(
      "/b",
      function(call) return { 200, call.json, delay = call.json[2] == 0 and 1500 or 1000 } end
    )
    local output = w:run(ITEMS).output
    assert.same(
      { { got = { "p", 0 } }, { got = { "q", 1 } }, { got = { "r", 2 } }, { got = { "s", 3 } } },
      output.loopResult
    )
    assert.same({ nil, 2 }, { output.got, w:calls_to("/c")[1].at // 1000 })
  end)

  it("stops launching at its condition, and runs once with no collection", function()
    local w = looping {
      Parallel = 1,
      CompletionCondition = "[nrOfCompletedInstances] / [nrOfInstances] >= 0.5",
    }
    w:run(ITEMS)
    w:run { items = json.array() }
    assert.equal("a b b c a b c", w:trail())
  end)

  it("stops launching at a failure, and undoes each iteration", function()
    local w = looping()
    w:on("/b", { 200, delay = 1000 }, 500)
    assert.same(
      { "compensated UN/SU", "a b b undo-b undo-b undo-a" },
      { statuses(w:run(ITEMS)), w:trail() }
    )
  end)

  it("goes forward with the iterations that failed, and those that are left", function()
    local w = seata.world {
      A = task("a", {
        IsForUpdate = true,
        Loop = { Collection = "$.[items]", Parallel = 2 },
        Input = { "$.[loopElement]" },
      }),
    }
    w:on("/a", 500, { 200, delay = 100 })
    local run = w:run(ITEMS)
    w:restart()
    assert.equal("completed SU", statuses(acted(w, run, "retry")))
    local sent = {}
    for i, call in ipairs(w.calls) do
      sent[i] = call.json[1]
    end
    assert.equal("p q p r s", table.concat(sent, " "))
  end)
end)

describe("a Seata sub-machine", function()
  local CHILD = {
    Name = "child",
    StartState = "In",
    States = {
      In = task("in", { CompensateState = "Out", Input = { "$.[y]" }, Output = { r = "$.#root" } }),
      Out = task("out", { Input = { "$.[y]" } }),
    },
  }

  local function calling(more, states)
    local sub = {
      Type = "SubStateMachine",
      StateMachineName = "child",
      CompensateState = "",
      Input = { { y = "$.[x]" } },
      Output = { sub = "$.#root" },
    }
    return seata.world(
      options.merge(abc { B = options.merge(sub, more) }, states),
      { ["child.json"] = CHILD }
    )
  end

  it("gives its context as the result, and is undone with its parent", function()
    local w = calling()
    local run = w:run { x = 3 }
    assert.same({ y = 3, r = {}, _sub_statemachine_execution_status_ = "SU" }, run.output.sub)
    assert.same(
      { "compensated SU/SU", "a in c undo-c out undo-a" },
      { statuses(acted(w, run, "compensate")), w:trail() }
    )
  end)

  it("raises nothing when it fails, and is sent forward where it stopped", function()
    local w = calling { Next = "" }
    w:on("/in", 500, 200)
    local run = w:run { x = 3 }
    assert.same(
      { "stuck UN", "completed SU" },
      { statuses(run), statuses(acted(w, run, "retry", { x = 4 })) }
    )
    assert.same({ "a in in", "[4]" }, { w:trail(), w.calls[3].body })
  end)

  it("can have a compensation of its own, with parameters or as a task", function()
    for trail, own in pairs {
      ["out [9]"] = { Type = "CompensateSubMachine", Input = { { y = 9 } } },
      ["whole []"] = task "whole",
    } do
      local w = calling({ CompensateState = "Own" }, { Own = own })
      w:on("/c", "unavailable")
      assert.same(
        { "compensated UN/SU", trail },
        { statuses(w:run { x = 3 }), w.calls[4].path:sub(2) .. " " .. w.calls[4].body }
      )
    end
  end)

  it("that is missing raises an error of the engine's, which its parent can catch", function()
    local w = calling { StateMachineName = "nowhere" }
    assert.same({ "compensated UN/SU", "a undo-a" }, { statuses(w:run()), w:trail() })
  end)

  it("comes to the same end wherever the engine crashes, in a loop too", function()
    local function play(turns)
      local w = calling { Loop = { Collection = "$.[items]", Parallel = 2 } }
      w:on("/c", 500)
      local run = w:start { x = 1, items = { 1, 2, 3 } }
      for _ = 1, turns or 0 do
        w:step(w:now() + 100)
      end
      if turns then w:restart() end
      local ending, seen, sent = statuses(w:settle(run.id)), {}, {}
      for _, call in ipairs(w.calls) do
        sent[#sent + 1], seen[call.key] =
          not seen[call.key] and call.step .. call.path .. call.body or nil, true
      end
      return { ending, sent }
    end
    local plain = play()
    assert.same({ "compensated UN/SU", 10 }, { plain[1], #plain[2] })
    for turns = 0, 45 do
      assert.same(plain, play(turns))
    end
  end)
end)

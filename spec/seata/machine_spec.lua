-- Seata's language, on machines written here.

local json = require "skald.json"
local options = require "skald.options"
local seata = require "spec.support.seata"

local task, throws, statuses = seata.task, seata.throws, seata.statuses
local BACK = { { Exceptions = { "java.lang.Throwable" }, Next = "Back" } }

-- A, B and C in a row, each with a compensation and a Catch. `changes` are by state.
local function abc(changes)
  local states = {
    Back = { Type = "CompensationTrigger", Next = "Fail" },
    Fail = { Type = "Fail", ErrorCode = "E1", Message = "failed" },
  }
  for name, next_state in pairs { A = "B", B = "C", C = "" } do
    states[name] = task(
      name:lower(),
      { CompensateState = "Undo" .. name, Catch = BACK, Next = next_state, Input = { "$.[x]" } }
    )
    states["Undo" .. name] = task("undo-" .. name:lower(), { Input = { "$.[x]" } })
  end
  for name, change in pairs(changes or {}) do
    states[name] = options.merge(states[name], change)
  end
  return states
end

local function acted(w, run, action, data)
  assert.equal(200, select(2, w:act(run.id, action, { data = data, reason = "a spec" })))
  return w:settle(run.id)
end

describe("a Seata machine", function()
  it("posts its arguments, takes any JSON as a result, and ends with its context", function()
    local w = seata.world {
      A = task(
        "a",
        {
          Input = {
            "$.[n]",
            "$.[none]",
            { kept = "$.[_business_key_]", dropped = "$.[none]" },
            "[n]",
            json.array(),
          },
          Output = { ok = "$.#root" },
          Next = "B",
        }
      ),
      B = task("b", { Output = { never = "$.#root" } }),
    }
    w:on("/a", { 200, "false" })
    w:on("/b", { 200, "null" })
    local run = w:run('{"n":9007199254740993,"none":null}', "K")
    assert.same(
      { '[9007199254740993,null,{"kept":"K"},"[n]",[]]', "[]" },
      { w.calls[1].body, w.calls[2].body }
    )
    assert.same(
      { "completed SU", { n = 9007199254740993, ok = false, _business_key_ = "K" } },
      { statuses(run), run.output }
    )
  end)

  it(
    "rolls back newest first, as each step's own compensation, and shows its error code",
    function()
      local w = seata.world(abc())
      w:on("/c", throws "com.x.Boom")
      local run = w:run()
      assert.equal(
        "flow[1].A flow[2].B flow[3].C undo:flow[3].C undo:flow[2].B undo:flow[1].A",
        w:trail_of_steps()
      )
      assert.same(
        { "compensated UN/SU", "E1", "E1", "com.x.Boom", "flow[3].C" },
        {
          statuses(run),
          run.details.error_code,
          run.failure.code,
          run.details.exception.class,
          run.failure.step,
        }
      )
    end
  )

  it("matches exceptions by class, and takes failures of the network as Java's", function()
    for _, case in ipairs {
      { throws "com.x.Foo", "java.lang.RuntimeException", true },
      { throws("com.x.Foo", { extends = { "com.x.Base" } }), "com.x.Base", true },
      {
        throws("com.x.Foo", { extends = { "java.io.IOException" } }),
        "java.lang.RuntimeException",
        false,
      },
      { throws("com.x.Foo", { cause = "com.x.Bar" }), "com.x.Bar", false },
      { 503, "java.lang.RuntimeException", true },
      { "timeout", "java.net.SocketTimeoutException", true },
      { "timeout", "java.lang.RuntimeException", false },
      { "unavailable", "java.io.IOException", true },
    } do
      local w = seata.world {
        A = task("a", { Catch = { { Exceptions = { case[2] }, Next = "Fail" } } }),
        Fail = { Type = "Fail", ErrorCode = "caught" },
      }
      w:on("/a", case[1])
      assert.same({ case[3], "a" }, { w:run().details.error_code == "caught", w:trail() })
    end
  end)

  it("does not undo a step that never left, unless an earlier send of it may have", function()
    for trail, answers in pairs {
      ["a b b undo-a"] = { "unavailable" },
      ["a b b undo-b undo-a"] = { "timeout", "unavailable" },
    } do
      local w = seata.world(abc { B = { Retry = { { MaxAttempts = 1 } } } })
      w:on("/b", table.unpack(answers))
      assert.same({ "compensated UN/SU", trail }, { statuses(w:run()), w:trail() })
    end
  end)

  it("retries by the first rule that matches, each with its own count and linear waits", function()
    local w = seata.world {
      A = task(
        "a",
        {
          Retry = {
            {
              Exceptions = { "com.x.Busy" },
              MaxAttempts = 3,
              IntervalSeconds = 2,
              BackoffRate = 1.5,
            },
            { MaxAttempts = 1, IntervalSeconds = 60 },
          },
        }
      ),
    }
    w:on(
      "/a",
      throws "com.x.Busy",
      throws("com.x.Wrapped", { cause = { exception = "java.net.ConnectException" } }),
      throws "com.x.Busy"
    )
    assert.equal("compensated FA", statuses(w:run()))
    for i, second in ipairs { 0, 2, 62, 65, 71 } do
      assert.same({ second, w.calls[1].key }, { w.calls[i].at // 1000, w.calls[i].key })
    end
    assert.equal(5, #w.calls)
  end)

  it("takes the articles' Interval and Next in a Retry rule", function()
    local w = seata.world(
      abc {
        B = {
          Catch = json.null,
          Retry = {
            {
              Exceptions = { "java.lang.Exception" },
              Interval = { "5s", "20s" },
              MaxAttempts = 3,
              Next = "Back",
            },
          },
        },
      }
    )
    w:on("/b", 500)
    assert.same({ "compensated UN/SU", 45 }, { statuses(w:run()), w:calls_to("/b")[4].at // 1000 })
  end)

  it("does not open a breaker by throwing", function()
    local w = seata.world { A = task "a" }
    w:on("/a", throws "com.x.Declined")
    for _ = 1, 30 do
      assert.equal("compensated FA", statuses(w:run()))
    end
  end)

  it("tries Status rules in their written order, and keeps a caught exception pending", function()
    for wanted, rules in pairs {
      ["stuck UN"] = { "$Exception{java.lang.Throwable}", "UN", "#root == null", "FA" },
      ["compensated FA"] = { "#root == null", "FA", "$Exception{java.lang.Throwable}", "UN" },
    } do
      local w = seata.world { A = task("a", { Status = rules }) }
      w:on("/a", 500)
      assert.equal(wanted, statuses(w:run()))
    end
    local w = seata.world {
      A = task("a", { Catch = { { Exceptions = { "java.lang.Throwable" }, Next = "B" } } }),
      B = task("b", { IsForUpdate = true }),
    }
    w:on("/a", 500)
    assert.equal("stuck UN", statuses(w:run()))
  end)

  it("stops at an error of the engine's, which no Catch takes", function()
    for code, change in pairs {
      NoMatchedStatus = { Status = { "#root == 1", "SU" } },
      VariablesAssignError = { Output = { v = "$.missing" } },
    } do
      local w = seata.world(abc { B = change })
      local run = w:run()
      assert.same(
        { "stuck UN", code, "a b" },
        { statuses(run), run.details.engine_error, w:trail() }
      )
    end
    local run = seata.world(abc { B = { Input = { "$.[none].x" } } }):run()
    assert.matches(
      "state 'B' cannot evaluate '$.[none].x'",
      run.details.exception.message,
      nil,
      true
    )
  end)

  it("gives each $Sequence its own value, which a forward keeps", function()
    local w = seata.world {
      A = task("a", { IsForUpdate = true, Input = { "$Sequence.A|B", "$Sequence.A|B" } }),
    }
    w:on("/a", "timeout", 200)
    local run, first = acted(w, w:run(), "retry"), w.calls[1]
    assert.same(
      { first.body, first.key, first.json[1] },
      { w.calls[2].body, w.calls[2].key, run.output.A_business_key_ }
    )
    assert.not_equal(first.json[1], first.json[2])
  end)

  it("does not wait for an asynchronous task, and only logs its failure", function()
    local w = seata.world {
      A = task("a", { IsAsync = true, Status = { "false", "SU" }, Next = "B" }),
      B = task "b",
    }
    w:on("/a", { 500, delay = 5000 })
    assert.same({ "completed SU", true }, { statuses(w:run()), w:now() < 100 })
    w:advance(3600000)
    assert.same({ 1, 0 }, { #w:calls_to "/a", w:letters().total })
  end)

  it("runs a script in Lua, or the replacement of one", function()
    local function script(kind, content)
      return {
        A = {
          Type = "ScriptTask",
          ScriptType = kind,
          ScriptContent = content,
          Input = { { n = "$.[n]" } },
          Output = { r = "$.#root" },
          Catch = { { Exceptions = { "com.x.Odd" }, Next = "Fail" } },
        },
        Fail = { Type = "Fail", ErrorCode = "odd" },
      }
    end
    local w = seata.world(
      script(
        "lua",
        "if n % 2 == 1 then error { exception = 'com.x.Odd' } end; half = n // 2; return math.max(half, 0)"
      )
    )
    assert.same({ 4, "odd" }, { w:run({ n = 8 }).output.r, w:run({ n = 7 }).failure.code })
    w = seata.world(
      script("groovy", "n * 2"),
      { ["lib/seata/test.lua"] = "return { scripts = { A = function(v) return v.n * 2 end } }" }
    )
    assert.equal(16, w:run({ n = 8 }).output.r)
  end)
end)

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

  it("need do nothing under RecoverStrategy Forward", function()
    for strategy, wanted in pairs { Forward = "completed SU", Compensate = "stuck UN" } do
      local w, run = stuck_at_b { RecoverStrategy = strategy }
      w:advance(60000)
      assert.equal(wanted, statuses(w:get(run.id)))
    end
  end)

  it("can cancel it in the middle of a call, or of a wait to retry", function()
    for _, answer in ipairs { { 200, delay = 3000 }, 500 } do
      local w = seata.world(
        abc {
          B = {
            Retry = {
              { Exceptions = { "java.lang.Throwable" }, MaxAttempts = 1, IntervalSeconds = 600 },
            },
          },
        }
      )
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

describe("a Seata loop", function()
  local function looping(more)
    local loop = options.merge({ Collection = "$.[items]", Parallel = 2 }, more)
    return seata.world(
      abc {
        B = {
          Loop = loop,
          Input = { "$.[loopElement]", "$.[loopCounter]" },
          Output = { got = "$.#root" },
        },
      }
    )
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
      A = task(
        "a",
        {
          IsForUpdate = true,
          Loop = { Collection = "$.[items]", Parallel = 2 },
          Input = { "$.[loopElement]" },
        }
      ),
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

describe("a Seata file is refused for", function()
  for problem, states in pairs {
    ["state 'A': Input has the expression '$.T(Math).abs(1)': Java's"] = {
      A = task("a", { Input = { { n = "$.T(Math).abs(1)" } } }),
    },
    ["state 'A': Input has the expression '$100'"] = { A = task("a", { Input = { "$100" } }) },
    ["state 'A': Status has the expression '#root ='"] = {
      A = task("a", { Status = { "#root =", "SU" } }),
    },
    ["state 'A': Type cannot be 'Fork'"] = { A = { Type = "Fork" } },
    ["state 'A' leads to 'Bb', which is not a state; did you mean 'B'"] = {
      A = task("a", { Next = "Bb" }),
      B = task "b",
    },
    ["state 'A' leads into a cycle with no exit"] = { A = task("a", { Next = "A" }) },
    ["state 'A': Retry.1 has no MaxAttempts"] = {
      A = task("a", { Retry = { { IntervalSeconds = 1 } } }),
    },
    ["state 'A': Loop has no Parallel"] = { A = task("a", { Loop = { Collection = "$.[x]" } }) },
    ["state 'A' has no ServiceMethod"] = { A = task "" },
    ["state 'A' has a script in groovy, 'x + 1'; give it in Lua, in lib/seata/test.lua"] = {
      A = { Type = "ScriptTask", ScriptContent = "x + 1" },
    },
    ["not valid JSON: unexpected character at line 2"] = '{"Name": "x",\n "States": }',
  } do
    it(problem, function()
      assert.error_matches(function() seata.world(states) end, problem, nil, true)
    end)
  end
end)

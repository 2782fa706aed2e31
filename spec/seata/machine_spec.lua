-- Seata's language, on machines written here.

local json = require "skald.json"
local seata = require "spec.support.seata"

local abc, acted, statuses, task, throws =
  seata.abc, seata.acted, seata.statuses, seata.task, seata.throws

describe("a Seata machine", function()
  it("posts its arguments, takes any JSON as a result, and ends with its context", function()
    local w = seata.world {
      A = task("a", {
        Input = {
          "$.[n]",
          "$.[none]",
          { kept = "$.[_business_key_]", dropped = "$.[none]" },
          "[n]",
          json.array(),
        },
        Output = { ok = "$.#root" },
        Next = "B",
      }),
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
      assert.same({ "compensated UN/SU", "E1", "E1", "com.x.Boom", "flow[3].C" }, {
        statuses(run),
        run.details.error_code,
        run.failure.code,
        run.details.exception.class,
        run.failure.step,
      })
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
      A = task("a", {
        Retry = {
          {
            Exceptions = { "com.x.Busy" },
            MaxAttempts = 3,
            IntervalSeconds = 2,
            BackoffRate = 1.5,
          },
          { MaxAttempts = 1, IntervalSeconds = 60 },
        },
      }),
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
    local w = seata.world(abc {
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
    })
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

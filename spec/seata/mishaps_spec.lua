-- What an operator can do with a Seata machine when several things have gone wrong at once.

local json = require "skald.json"
local options = require "skald.options"
local seata = require "spec.support.seata"
local world = require "spec.support.world"

local task, throws, statuses = seata.task, seata.throws, seata.statuses
local BACK = { { Exceptions = { "java.lang.Throwable" }, Next = "Back" } }
local TRUE_OR_UNKNOWN = { "#root == true", "SU", "#root == false", "UN" }

local function update(name, more)
  return task(name, options.merge({ CompensateState = "U" .. name }, more))
end

local function sub(more)
  return options.merge({ Type = "SubStateMachine", StateMachineName = "child" }, more)
end

-- With a trigger, and the compensations that are not given.
local function whole(states)
  local all = { Back = { Type = "CompensationTrigger" } }
  for name in ("a b x y"):gmatch "%S" do
    all["U" .. name] = task("undo-" .. name)
  end
  return options.merge(all, states)
end

local function child(states)
  return { ["child.json"] = { Name = "child", StartState = "X", States = whole(states) } }
end

local CHILD = child { X = update("x", { Next = "Y" }), Y = update "y" }

local function machine(states, files) return seata.world(whole(states), files or CHILD) end

local function acted(w, run, action, data)
  assert.equal(200, select(2, w:act(run.id, action, { data = data, reason = "a spec" })))
  return w:settle(run.id)
end

local function assert_ends(w, run, wanted, trail)
  assert.same({ wanted, trail }, { statuses(run), w:trail() })
end

describe("a machine that cannot go on", function()
  local KEEPS = { Output = { r = "$.#root", again = "$.#root" }, Next = "B" }

  for what, case in pairs {
    ["too deep"] = { reply = ("["):rep(100) .. ("]"):rep(100) },
    ["too large"] = { reply = ('"%s"'):format(("x"):rep(2200000)) },
    ["too large a number"] = { reply = "1e200", b = task("b", { Input = { "$.[r] * [r]" } }) },
    ["no index"] = { reply = "[1]", b = task("b", { Input = { "$.[r].get([i])" } }) },
  } do
    it("is rolled back by a cancel, with a result that is " .. what, function()
      local w = machine { A = update("a", KEEPS), B = case.b or task "b" }
      w:on("/a", { 200, case.reply })
      local run = w:run()
      assert.equal("stuck", run.status)
      assert_ends(w, acted(w, run, "cancel"), "compensated UN/SU", "a undo-a")
    end)
  end

  it("is rolled back at the limit of steps, also by compensations that are steps", function()
    local w = world.new(false, { limits = { steps = 20 } })
    w.bundles = {
      seata.bundle {
        A = update("a", { Next = "Poll" }),
        Ua = task("undo-a", { IsAsync = true }),
        Poll = task("poll", { Next = "Done" }),
        Done = {
          Type = "Choice",
          Choices = { { Expression = "true", Next = "Poll" } },
          Default = "Ua",
        },
      },
    }
    w:restart()
    local run = w:run()
    w:advance(1000)
    assert.same(
      { "compensated UN/SU", "too_many_steps", 1 },
      { statuses(run), run.failure.code, #w:calls_to "/undo-a" }
    )
  end)
end)

describe("a step that has answered, but whose status is UN,", function()
  it("shows as failed, and keeps its key", function()
    local w = machine { A = update("a", { Status = TRUE_OR_UNKNOWN }) }
    w:on("/a", { 200, "false" }, "unavailable", { 200, "true" })
    local run = w:run()
    assert.same(
      { "failed", "its status is UN" },
      { run.steps[2].status, run.steps[2].failure.message }
    )
    assert.equal("stuck UN", statuses(acted(w, run, "retry")))
    assert.equal("completed SU", statuses(acted(w, run, "retry")))
    assert.equal(w.calls[1].key, w.calls[3].key)
  end)

  for name, replies in pairs {
    ["matches no rule"] = { { 200, '"done"' }, "unavailable" },
    ["says so"] = { { 200, "false" }, "unavailable" },
  } do
    it("keeps its run from going forward, as a compensation that " .. name, function()
      local w = machine {
        A = update("a", { Next = "B" }),
        B = task("b", { Catch = BACK }),
        Ua = task("undo-a", { Status = TRUE_OR_UNKNOWN }),
      }
      w:on("/b", 500, 200)
      w:on("/undo-a", table.unpack(replies))
      local run = w:run()
      assert.matches("'Ua' has not succeeded", w:letters().dead_letters[1].message)
      acted(w, run, "retry")
      assert_ends(w, acted(w, run, "retry"), "stuck UN/UN", "a b undo-a undo-a undo-a")
    end)
  end
end)

describe("a step whose status is FA", function()
  it("is run again under a new key, with the operator's parameters", function()
    local rules = { "#root == true", "SU", "#root == false", "FA" }
    local w = machine {
      A = update("a", { Next = "B" }),
      B = update("b", { Status = rules, Input = { "$.[x]" } }),
    }
    w:on("/b", { 200, "false" }, { 200, "true" })
    local run = acted(w, w:run { x = 1 }, "retry", { x = json.null })
    assert.same({ "completed SU", "[null]" }, { statuses(run), w.calls[3].body })
    assert.not_equal(w.calls[2].key, w.calls[3].key)
  end)
end)

describe("a sub-machine", function()
  it("that a cancel cuts short is undone, whatever its Status rules say", function()
    local w = machine { A = sub { Status = { "[ok] == true", "SU", "[ok] != true", "FA" } } }
    w:on("/y", { 200, delay = 3000 })
    local run = w:start()
    w:advance(1000)
    assert_ends(w, acted(w, run, "cancel"), "compensated UN/SU", "x y undo-y undo-x")
  end)

  it("has only its failed compensation skipped", function()
    local w = machine { A = sub() }
    w:on("/undo-y", 500)
    local run = acted(w, w:run(), "compensate")
    assert.matches("'Uy' has not succeeded", w:letters().dead_letters[1].message)
    assert_ends(w, acted(w, run, "skip"), "compensated SU/SU", "x y undo-y undo-x")
  end)

  it("counts as an update only if it has made one", function()
    for wanted, first in pairs { ["compensated FA"] = task "x", ["stuck UN"] = update "x" } do
      local w = machine({ A = sub { Next = "B" }, B = task "b" }, child { X = first })
      w:on("/b", 500)
      assert.equal(wanted, statuses(w:run()))
    end
  end)

  it("cannot be lost in a migration", function()
    local w = machine { A = sub { Next = "B" }, B = update "b" }
    w:on("/b", 500)
    local run = w:run()
    local renamed =
      { A = { Type = "Choice", Default = "S" }, S = sub { Next = "B" }, B = update "b" }
    w:request("PUT", "/v1/sagas/test", seata.bundle(whole(renamed), CHILD))
    local problem, status = w:act(run.id, "migrate", {})
    assert.equal(409, status)
    assert.matches("may still need the sub-machine state 'A' in 'test'", problem.detail, nil, true)
  end)
end)

describe("a compensation status from before", function()
  it("does not hide an update that a cancel cannot undo", function()
    local w = machine {
      A = update("a", { Catch = BACK }),
      Back = { Type = "CompensationTrigger", Next = "B" },
      B = task("b", { IsForUpdate = true }),
    }
    w:on("/a", 500)
    w:on("/b", { 200, delay = 3000 })
    local run = w:start()
    w:advance(1000)
    assert.equal("stuck UN", statuses(acted(w, run, "cancel")))
  end)

  it("does not make `skip` drop a compensation after a forward", function()
    local caught = { { Exceptions = { "com.x.One" }, Next = "Back" } }
    local w = machine {
      A = update("a", { Next = "B" }),
      B = update("b", { Catch = caught, Next = "C" }),
      C = task "c",
      Ub = task("undo-b", { Catch = BACK }),
    }
    w:on("/b", throws "com.x.One", 500)
    w:on("/undo-b", "unavailable")
    local run = acted(w, w:run(), "retry")
    assert_ends(w, acted(w, run, "skip"), "completed SU/FA", "a b undo-b b c")
  end)
end)

describe("an exception", function()
  it("stays pending until a step's own rule says SU", function()
    local script = {
      Type = "ScriptTask",
      ScriptType = "lua",
      ScriptContent = "error 'x'",
      Catch = { { Exceptions = { "java.lang.Throwable" }, Next = "N" } },
    }
    local loop = { Collection = "$.[list]", Parallel = 1 }
    for wanted, more in pairs {
      ["compensated FA"] = { IsAsync = true },
      ["completed SU"] = { Status = { "true", "SU" }, Loop = loop },
    } do
      assert.equal(
        wanted,
        statuses(machine({ A = script, N = task("n", more) }):run { list = { 1 } })
      )
    end
  end)

  it("is the network's if any of its causes is", function()
    local w = machine { A = task("a", { Retry = { { MaxAttempts = 1 } } }) }
    local cause = { exception = "java.net.SocketTimeoutException", cause = "java.io.EOFException" }
    w:on("/a", throws("com.x.Wrapper", { cause = cause }))
    w:run()
    assert.equal("a a", w:trail())
  end)

  it("is caught by the last of many superclasses, or by a class that is an error's code", function()
    local parents = {}
    for i = 1, 20 do
      parents[i] = ("com.example.platform.billing.errors.Layer%dException"):format(i)
    end
    for _, reply in ipairs {
      throws("com.x.Own", { extends = parents }),
      { 400, { code = parents[20] } },
    } do
      local w = machine {
        A = task("a", { Catch = { { Exceptions = { parents[20] }, Next = "F" } } }),
        F = { Type = "Fail", ErrorCode = "caught" },
      }
      w:on("/a", reply)
      assert.equal("caught", w:run().details.error_code)
    end
  end)
end)

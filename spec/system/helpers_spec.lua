-- skald test and its helpers, and the warnings of skald check.

local process = require "spec.support.process"
local shop = require "spec.support.shop"
local test = require "saga.test"

describe("skald test", function()
  after_each(process.clean_up)

  it("passes the examples' specs", function()
    local ran = process.run(process.SKALD, { "test", cwd = process.ROOT .. "/sagas" })
    assert.equal(0, ran.status)
    assert.matches("5 successes / 0 failures / 0 errors", ran.out)
  end)

  it("fails with the spec's line and the calls that were made", function()
    local folder = shop.with({}, {
      ["spec/my_spec.lua"] = [[it("refunds", function()
      local t = require("saga.test").open "test.lua"
      t:run { amount = 1 }
      t:assert_order { "POST /credit", "bank POST /debit" }
    end)]],
    })
    local ran = folder:skald { "test" }
    assert.equal(1, ran.status)
    assert.matches(
      "spec/my_spec.lua:4: expected 'bank POST /debit' after 'POST /credit'; the calls were:\n  bank POST /debit\n",
      ran.out,
      1,
      true
    )
    assert.equal(2, process.folder():skald({ "test" }).status)
  end)
end)

describe("a spec's helpers", function()
  after_each(process.clean_up)

  local function open(changes, given)
    return test.open(shop.with(changes or {}).path .. "/test.lua", given)
  end

  it("stub a service that has no model, and refuse a call that nothing answers", function()
    local t = open({}, { participants = false })
    t:stub("bank", "POST /debit", function(call) return { twice = call.body.amount * 2 } end)
    assert.error_matches(
      function() t:run { amount = 2 } end,
      "nothing answers POST /credit of service 'bank'"
    )
    t = open({}, { participants = false })
    t:stub("bank", "*", {})
    t:stub(
      "bank",
      "POST /{what}",
      function(call) return call.path == "/credit" and test.reply(409, { code = "shut" }) or {} end
    )
    assert.equal("shut", t:run({ amount = 2 }).failure.code)
    assert.same(
      { "compensate", 200, { amount = 2 } },
      { t:calls()[3].phase, t:calls()[3].status, t:calls()[3].body }
    )
  end)

  it("let a stub answer later", function()
    local t = open()
    t:stub("bank", "POST /credit", test.reply(202))
    local run = t:run { amount = 2 }
    t:assert_status(run, "waiting")
    t:call_back(t:calls("POST /credit")[1], { ok = true })
    t:assert_status(run, "completed")
  end)

  for fault, expected in pairs {
    rejected = { "compensated", 1, 0 },
    conflict = { "completed", 2, 1 },
    error = { "completed", 2, 1 },
    unavailable = { "completed", 2, 1 },
    timeout = { "completed", 2, 1 },
    reply_lost = { "completed", 2, 2 },
    duplicate = { "completed", 1, 2 },
    late = { "completed", 2, 2 },
    slow = { "completed", 2, 2 },
  } do
    it("inject the fault " .. fault, function()
      local t, arrivals = open(), 0
      t:stub("bank", "POST /credit", function() arrivals = arrivals + 1 end)
      t:inject { fault = fault, step = "credit" }
      local run = t:run { amount = 2 }
      t:heal()
      t:advance "1m"
      assert.same(expected, { run.status, #t:calls "POST /credit", arrivals })
    end)
  end

  it("inject a crash, a cancel or the deadline", function()
    for fault, expected in pairs {
      [{ fault = "crash", commit = 2 }] = { 2 },
      [{ fault = "cancel", step = "debit" }] = { 1, "cancelled" },
      [{ fault = "deadline", step = "debit" }] = { 1, "deadline" },
    } do
      local t = open { "examples =", 'deadline = "1h", examples =' }
      t:inject(fault)
      local run = t:run { amount = 2 }
      assert.same(expected, { #t:calls "POST /debit", run.failure and run.failure.kind })
    end
  end)

  it("move the clock for sleeps and redrives, and only then", function()
    local t =
      open { '  saga.step "credit"', '  saga.sleep "z" { duration = "1h" }, saga.step "credit"' }
    t:inject { fault = "error", step = "debit", phase = "compensate", lasting = true }
    local run = t:run { amount = 2 }
    t:advance "59m"
    t:crash()
    t:assert_called("POST /credit", 0)
    t:cancel(run)
    t:heal()
    t:advance "10s"
    t:assert_status(run, "stuck")
    t:advance "1m"
    assert.same({ "compensated", 100 }, { run.status, t:state("bank")[1].balance })
  end)

  it("start one run, though the engine crashes before it answers", function()
    local t = open()
    t:inject { fault = "crash", commit = 1, stored = true }
    t:run { amount = 2 }
    assert.equal(98, t:state("bank")[1].balance)
  end)

  it("let a late call arrive on healing", function()
    local t = open()
    t:inject { fault = "late", step = "debit", lasting = true }
    t:run { amount = 2 }
    t:heal()
    assert.equal(409, t:calls("POST /debit")[1].status)
  end)

  it("say what is wrong", function()
    local t = open()
    local run = t:run { amount = 2 }
    for problem, deed in pairs {
      ["expected the run to be stuck, but it is completed"] = function()
        t:assert_status(run, "stuck")
      end,
      ["expected 2 of 'bank POST /debit', but found 1"] = function()
        t:assert_called("bank POST /debit", 2)
      end,
      ["expected at least 1 of 'POST /refund', but found 0"] = function()
        t:assert_called "POST /refund"
      end,
      ["cannot be 'bnak'; did you mean 'bank'"] = function() t:stub("bnak", "*", {}) end,
      ["'bnak' is not a service of the saga"] = function() t:assert_called("bnak", 0) end,
      ["'post /debit' is not a service"] = function() t:assert_called("post /debit", 0) end,
      ["the order must be a table"] = function() t:assert_order("POST /credit", "POST /debit") end,
      ["a reply's status must be"] = function() test.reply({}, 403) end,
      ["has no step 'debt'"] = function() t:inject { fault = "error", step = "debt" } end,
      ["the run has ended"] = function() t:cancel(run) end,
      ["no method 'advanse'; did you mean 'advance'"] = function() t:advanse "1s" end,
    } do
      assert.error_matches(deed, problem)
    end
  end)
end)

describe("skald check warns of", function()
  after_each(process.clean_up)

  local function warnings(body, more)
    local folder = shop.with({}, {
      ["test.lua"] = 'local saga = require "saga"; local step = saga.step\n'
        .. (more or "")
        .. 'return saga "test" { '
        .. body
        .. " }",
    })
    local ran = folder:skald { "check", "test.lua" }
    assert.equal(ran.out:find "^ok" and 0 or 1, ran.status)
    return (ran.out:gsub("warning  test.lua:", ""):gsub("\n$", ""))
  end

  local function reading(name, what, option)
    return ("step %q { action = print, %s = function(ctx) return %s end }"):format(
      name,
      option or "when",
      what
    )
  end
  local A = 'step "a" { action = print }'

  it(
    "an undefined global, on its line, however long the function",
    function()
      assert.equal(
        "403: the global 'bnak' is not defined\n404: sets the global 'x'; declare it with `local`\n404: the global 'io' is not defined in the sandbox",
        warnings(
          'step "a" { action = function(bank) local s = "bnak", 1.5, 1 << 40'
            .. ("\n bank.n = math.pi"):rep(200)
            .. ("\n"):rep(201)
            .. "bnak:post(s)\n x = io end }"
        )
      )
    end
  )

  it("an unknown service or child", function()
    assert.equal(
      " uses the unknown service 'bnak'; did you mean 'bank'?",
      warnings(A, 'saga.service "bnak"; ')
    )
    assert.equal(
      " starts the saga 'gone', which is not in its folder",
      warnings 'saga.child "k" { saga = "gone" }'
    )
  end)

  it("a child that is broken, in its own words", function()
    local folder = shop.with(
      { 'saga.step "debit"', 'saga.child "k" { saga = "kid" }, saga.step "debit"' },
      { ["kid.lua"] = "oops(" }
    )
    assert.matches("^warning  kid.lua:1: ", folder:skald({ "check", "test.lua" }).out)
  end)

  it("a missing folder of participants, and not of what follows from that", function()
    local folder = shop.with(
      {},
      { ["skald.conf"] = 'participants = "modles"; alerts = { service = "bank" }' }
    )
    assert.matches("no folder of participants", folder:skald({ "check", "." }).out)
  end)

  for body, why in pairs {
    [reading("b", "ctx.results.a") .. ", " .. A] = "the `when` of 'b' reads ctx.results.a, which cannot have run by then",
    ['saga.child "k" { saga = "test", input = function(ctx) return ctx.results.a end }, ' .. A] = "the `input` of 'k' reads ctx.results.a",
    [reading("b", "ctx.failures.b")] = "which cannot have run by then",
    [A .. ", " .. reading("b", "ctx.results.aa.id")] = "but there is no such step; did you mean 'a'?",
    ['step "b" { action = function(c) local r = c.results; return r.a end }, ' .. A] = "which cannot have run by then",
    ['saga.parallel "p" { ' .. A .. ", " .. reading("b", "ctx.results.a", "compensate") .. " }"] = "which is in another branch of 'p'",
    ['saga.each "l" { over = print, ' .. A .. " }, " .. reading("b", "ctx.results.a")] = "which is inside 'l'",
    ['step "a" { detach = true, action = print }, output = function(ctx) return ctx.results.a end'] = "which is detached",
  } do
    it(
      "a result that is never seen in " .. body,
      function() assert.matches(why, warnings(body), 1, true) end
    )
  end

  for _, body in ipairs {
    A .. ", " .. reading("b", "ctx.results.a, ctx.input.results.z"),
    reading("b", "ctx.results.a, ctx.results.b", "compensate") .. ", " .. A,
    'saga.machine "m" { next = function(ctx) return ctx.results.a end, ' .. reading(
      "b",
      "ctx.results.a, ctx.results.b"
    ) .. ", " .. A .. " }",
    'saga.machine "m" { steer = function(ctx) return ctx.results.a end, ' .. A .. " }",
    'saga.each "l" { over = print, '
      .. A
      .. ", "
      .. reading("b", "ctx.results.a")
      .. " }, "
      .. reading("c", "ctx.results.l"),
    'saga.parallel "p" { '
      .. A
      .. " }, output = function(ctx) return ctx.results.a, (table.unpack or unpack) end",
    'step "a" { action = function() local page = shared(); return page.results.total end }',
    'step "a" { action = function() if io then return 1 end end }',
    'step "a" { action = shared }, step "b" { action = shared }',
  } do
    it(
      "nothing in " .. body,
      function()
        assert.matches(
          "^ok",
          warnings(body, "local function shared(ctx) return ctx.results.a end; ")
        )
      end
    )
  end
end)

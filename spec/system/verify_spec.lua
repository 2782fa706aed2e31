local json = require "skald.json"
local process = require "spec.support.process"
local shop = require "spec.support.shop"

local SAGAS = process.ROOT .. "/sagas"
local REFUND = 'bank:post("/refund", amount(ctx))'
local DEBIT = 'return bank:post("/debit", amount(ctx))'
local CREDIT = 'return bank:post("/credit", amount(ctx))'
local EXAMPLES = "examples = {"

local RECEIPTS = [[local saga = require "saga"
local function add(what) return function(request, db) db:run("insert into receipt (what, ref) values (?, ?)", what, request.body.ref) end end
local function drop(what) return function(_, db) db:run("delete from receipt where what = ?", what) end end
return saga.participant "bank" {
  schema = "create table receipt (id integer primary key autoincrement, what, ref, at default current_timestamp)",
  state = function(db)
    local by_ref = {}
    for _, row in ipairs(db:rows "select ref from receipt where ref is not null") do by_ref[row.ref] = true end
    return { all = db:rows "select * from receipt", by_ref = by_ref }
  end,
  undoes = { ["POST /refund"] = "POST /debit", ["POST /reverse"] = "POST /credit" },
  ["POST /debit"] = add "d", ["POST /refund"] = drop "d", ["POST /credit"] = add "c", ["POST /reverse"] = drop "c",
  ["POST /audit"] = add "audit",
}]]

local function verify(changes, files)
  return shop.with(changes, files):json { "verify", "test.lua", "--time=5m", "--random=50" }
end

describe("verify", function()
  after_each(process.clean_up)

  it("gives each example its own large input, inside a loop", function()
    local report = verify {
      "{ input = { amount = 5 } }",
      "{ input = { amount = 5, pad = ('x'):rep(3000) } }, { input = { amount = 6, pad = ('x'):rep(3000) } }",
      'saga.step "debit"',
      [[saga.each "l" { over = function() return { 1 } end, saga.step "read" { action = function(ctx) return ctx.input.amount end } },
        saga.step "compare" { action = function(ctx) assert(ctx.results.l[1].read == ctx.input.amount) end }, saga.step "debit"]],
    }
    assert.same({}, report.findings)
  end)

  for name, planted in pairs {
    ["a missing compensator"] = {
      { "compensate = function(ctx, debit) " .. REFUND .. " end,", "" },
      "compensated test.lua:7: step 'debit' changes 'bank', and has no compensator",
    },
    ["a compensator that takes back too little"] = {
      { REFUND, 'bank:post("/refund", { amount = 4 })' },
      "compensated test.lua:9: the compensator of 'debit' does not take back",
    },
    ["a compensator that calls the wrong route"] = {
      { '"/reverse", amount', '"/credit", amount' },
      "stuck test.lua:13: rejected (not_a_compensation)",
    },
    ["a compensator that needs its result"] = {
      { REFUND, 'bank:post("/refund", { amount = debit.amount })' },
      "bug test.lua:9: attempt to index a nil value (local 'debit'); a compensator gets no result",
    },
    ["a compensator that gives up without its result"] = {
      { REFUND, "if debit then " .. REFUND .. " end" },
      "compensated test.lua:9: the compensator of 'debit' does not take back",
    },
    ["a compensator that swallows its failure"] = {
      { REFUND, 'pcall(bank.post, bank, "/refund", amount(ctx))' },
      "compensated test.lua:9: the compensator of 'debit' swallowed the failure",
      faults = 2,
    },
    ["an action that swallows its failure"] = {
      { CREDIT, 'pcall(bank.post, bank, "/credit", amount(ctx))' },
      "completed test.lua:12: step 'credit' swallowed the failure",
    },
    ["state kept in an upvalue"] = {
      {
        "local bank =",
        "local kept; local bank =",
        DEBIT,
        "kept = amount(ctx); " .. DEBIT,
        CREDIT,
        'bank:post("/credit", { amount = kept and kept.amount or 0 })',
      },
      "the variable 'kept' of test.lua keeps state, which the crash has lost",
    },
    ["state that one run leaves for the next"] = {
      {
        "local bank =",
        "local seen = {}; local bank =",
        CREDIT,
        "if seen[1] then return end; seen[1] = true; " .. CREDIT,
      },
      "carried_state test.lua:12: the variable 'seen' of test.lua keeps state",
      faults = 0,
    },
    ["a body with the time in it"] = {
      { DEBIT, 'return bank:post("/debit", { amount = 5, at = os.time() })' },
      "changed_request test.lua:8: first POST /debit",
    },
    ["a body with chance in it"] = {
      { DEBIT, 'return bank:post("/debit", { amount = 5, nonce = math.random(1e9) })' },
      "changed_request test.lua:8: first POST /debit",
    },
    ["a key of its own that changes"] = {
      { DEBIT, 'return bank:post("/debit", amount(ctx), { key = "try " .. ctx.attempt })' },
      'changed_request test.lua:8: first POST /debit {"amount":5} with the key try 1, then',
    },
    ["a participant without a barrier"] = {
      { "  undoes =", "  barrier = false, undoes =" },
      "models/bank.lua:6: participant 'bank' did POST /debit twice for one key: it has no barrier",
    },
    ["a compensation that always runs"] = {
      { '["POST /refund"] = "POST /debit"', '["POST /refund"] = false' },
      "participant 'bank' did POST /refund though there was nothing to take back",
    },
    ["a participant's Lua error"] = {
      {
        '["POST /refund"] = move("a", 1)',
        '["POST /refund"] = function(request) return request.body.none.x end',
      },
      "bug models/bank.lua:10: attempt to index a nil value",
    },
    ["state behind a metatable"] = {
      {
        "local bank =",
        "local kept; local memo = setmetatable({}, { __call = function(_, v) kept = v or kept; return kept end }); local bank =",
        DEBIT,
        "memo(5); " .. DEBIT,
        CREDIT,
        'bank:post("/credit", { amount = memo() or 0 })',
      },
      "the variable 'kept' of test.lua keeps state",
    },
    ["an output from an upvalue"] = {
      {
        "local bank =",
        "local kept; local bank =",
        DEBIT,
        "kept = 5; " .. DEBIT,
        EXAMPLES,
        "output = function() return kept end, " .. EXAMPLES,
      },
      "its `output` has changed; the variable 'kept'",
    },
    ["a body with the time of loading in it"] = {
      {
        "local bank =",
        "local loaded = os.time(); local bank =",
        DEBIT,
        'bank:post("/debit", { amount = 5, batch = loaded })',
      },
      "changed_request test.lua:8: first POST /debit",
    },
    ["a path with the time in it"] = {
      {
        DEBIT,
        'return rates:post("/at/" .. os.time(), {})',
        "local bank =",
        'local rates = saga.service "rates"; local bank =',
        EXAMPLES,
        'canned = { rates = { ["*"] = {} } }, ' .. EXAMPLES,
      },
      "changed_request test.lua:8: first POST /at/",
    },
    ["a write that is said to be readonly"] = {
      { DEBIT, 'return bank:post("/debit", amount(ctx), { readonly = true })' },
      "test.lua:8: step 'debit' failed as if it had changed nothing",
    },
    ["a route that is misspelt"] = {
      { '"/debit", amount', '"/debti", amount' },
      "unrouted test.lua:8: POST /debti",
      faults = 0,
    },
    ["a probe's Lua error"] = {
      { 'saga.step "debit" {', 'saga.step "debit" { probe = function(ctx) return ctx.none.x end,' },
      "bug test.lua:7:",
    },
    ["a failure that is swallowed and only looked into"] = {
      {
        CREDIT,
        'if not pcall(bank.post, bank, "/credit", amount(ctx)) then bank:get "/_state" end',
      },
      "step 'credit' swallowed the failure",
    },
    ["a swallowed failure beside a row that has the time in it"] = {
      {
        CREDIT,
        'pcall(bank.post, bank, "/credit", amount(ctx))',
        "('b', 0)",
        "('b', 0), ('at', 0)",
        '["POST /debit"] = move("a", -1), ["POST /refund"] = move("a", 1)',
        [[["POST /debit"] = function(_, db) db:run "update account set balance = unixepoch() where id = 'at'" end,
          ["POST /refund"] = function(_, db) db:run "update account set balance = 0 where id = 'at'" end]],
      },
      "step 'credit' swallowed the failure",
    },
    ["a compensator that swallows a conflict"] = {
      { REFUND, 'bank:post("/refund", amount(ctx), { accept = { 412 } })' },
      "the compensator of 'debit' swallowed the failure",
      faults = 2,
    },
    ["the second of two wrong compensators"] = {
      {
        REFUND,
        'bank:post("/refund", { amount = 4 })',
        '"/reverse", amount(ctx)',
        '"/reverse", { amount = 1 }',
      },
      "compensated test.lua:13: the compensator of 'credit' does not take back",
    },
    ["a rollback that is wrong when a wait times out"] = {
      {
        '  saga.step "credit"',
        '  saga.wait "go" { timeout = "1h" }, saga.step "credit"',
        "amount = 5 }",
        'amount = 5 }, signals = { "go" }',
        REFUND,
        'if ctx.failure.step ~= "go" or ctx.failure.kind ~= "timeout" then ' .. REFUND .. " end",
      },
      "the compensator of 'debit' does not take back what its action did to 'bank'; it made no call",
    },
    ["a rollback that is wrong at a child's deadline"] = {
      { '  saga.step "credit"', '  saga.child "kid" { saga = "kid" }, saga.step "credit"' },
      "bug kid.lua:2:",
      files = {
        ["kid.lua"] = [[local saga = require "saga"; return saga "kid" { deadline = "1h",
          saga.step "a" { action = print, compensate = function(ctx) assert(ctx.failure.kind ~= "deadline") end },
          saga.sleep "b" { duration = "1s" } }]],
      },
    },
    ["a participant that ends its own transaction"] = {
      {
        "(id, balance);",
        "(id unique, balance);",
        '["POST /credit"] = move("b", 1)',
        [[["POST /credit"] = function(_, db) db:run "insert or rollback into account values ('a', 1)" end]],
      },
      "bug models/bank.lua:11:",
      faults = 0,
    },
    ["a wait that nothing ends"] = {
      { '  saga.step "credit"', '  saga.wait "go" {}, saga.step "credit"' },
      "endless test.lua:11: 'go' waits for go; send that",
      faults = 0,
    },
    ["a broken invariant"] = {
      {
        EXAMPLES,
        'invariant = function(state, run) return state.bank[2].balance > 0, run.status .. " with nothing" end, '
          .. EXAMPLES,
      },
      "invariant test.lua:5: compensated with nothing",
    },
    ["a result that depends on the order of branches"] = {
      {
        '  saga.step "debit"',
        '  saga.parallel "p" { saga.step "debit"',
        "  },\n}",
        "  } },\n}",
        '["POST /credit"] = move("b", 1)',
        "[\"POST /credit\"] = function(_, db) db:run \"update account set balance = 100 - (select balance from account where id = 'a') where id = 'b'\" end",
      },
      "completed test.lua:8: step 'p.debit' did not do to 'bank' what it does with no faults",
    },
  } do
    it("finds " .. name, function()
      local report, status = verify(planted[1], planted.files)
      assert.equal(1, status)
      for _, finding in ipairs(report.findings) do
        if
          ("%s %s: %s"):format(finding.check, finding.place, finding.why):find(planted[2], 1, true)
        then
          return assert.equal(planted.faults or 1, #finding.schedule)
        end
      end
      error(json.encode(report.findings))
    end)
  end

  for name, changes in pairs {
    ["a plain saga"] = {},
    ["a cache in an upvalue"] = {
      "local function amount(ctx) return",
      "local cache = {}; local function amount(ctx) cache.used = true; return",
    },
    ["the time and chance from an earlier step"] = {
      '  saga.step "debit"',
      '  saga.step "now" { action = function() return os.time() + math.random(1e6) end }, saga.step "debit"',
      CREDIT,
      'bank:post("/credit", { amount = 5, at = ctx.results.now })',
    },
    ["a participant that makes up ids and reads the clock"] = {
      "(id, balance);",
      "(id, balance); create table receipt (id, at default current_timestamp);",
      'state = function(db) return db:rows "select * from account" end',
      'state = function(db) return { db:rows "select * from account", db:rows "select * from receipt" } end',
      '["POST /credit"] = move("b", 1), ["POST /reverse"] = move("b", -1)',
      [[["POST /credit"] = function(_, db) return db:row "insert into receipt (id) values (hex(randomblob(8))) returning id" end,
        ["POST /reverse"] = function(request, db) db:run("delete from receipt where id = coalesce(?, id)", request.body.id) end]],
      'function(ctx) bank:post("/reverse", amount(ctx))',
      'function(_, receipt) bank:post("/reverse", { id = receipt and receipt.id })',
    },
    ["row numbers that depend on the order of branches"] = {
      '  saga.step "debit"',
      '  saga.parallel "p" { saga.step "debit"',
      "  },\n}",
      "  } },\n}",
      bank = RECEIPTS,
    },
    ["a fallback whose rows have numbers, times and made-up keys"] = {
      'saga.step "debit" {',
      'saga.step "debit" { optional = true,',
      'saga.step "credit" {',
      'saga.step "credit" { when = function(ctx) return ctx.failures.debit end,',
      CREDIT,
      'bank:post("/credit", { ref = ctx:uuid "ref" })',
      bank = RECEIPTS,
    },
    ["a listener and a detached step, which are not taken back"] = {
      EXAMPLES,
      'listeners = { run_compensated = function() bank:notify("/audit", {}) end }, ' .. EXAMPLES,
      '  saga.step "credit"',
      '  saga.step "tell" { detach = true, action = function() bank:post("/audit", {}) end }, saga.step "credit"',
      bank = RECEIPTS,
    },
    ["a path that a failed read or chance picks"] = {
      '  saga.step "debit" {',
      [[saga.step "pick" { action = function() return pcall(bank.get, bank, "/_state") and math.random(3) > 1 end },
        saga.step "debit" { when = function(ctx) return ctx.results.pick end,]],
    },
    ["an optional step"] = { 'saga.step "credit" {', 'saga.step "credit" { optional = true,' },
    ["a pivot"] = { 'saga.step "credit" {', 'saga.step "credit" { pivot = true,' },
    ["a rollback that its own comparison allows"] = {
      REFUND,
      'bank:post("/refund", { amount = 4 })',
      EXAMPLES,
      "compare = { compensated = function(before, after) return before.bank[1].balance - after.bank[1].balance <= 1 end }, "
        .. EXAMPLES,
    },
  } do
    it("reports nothing on " .. name, function()
      local report = verify(changes, { ["models/bank.lua"] = changes.bank })
      assert.same({}, report.findings)
      assert.is_true(report.stages[2].is_whole and report.stages[2].tried > 100)
    end)
  end

  it("tells a finding as a story, with commands that replay it, and leaves no file", function()
    local folder = shop.with { REFUND, 'bank:post("/refund", { amount = 4 })' }
    local before = folder:list()
    local out = folder:skald({ "verify", "test.lua" }).out
    assert.same(before, folder:list())
    assert.matches(
      "^a rolled%-back run leaves 'bank' changed\n  test.lua:9: .*\n  the run\n.*undone +debit.*compensated\n",
      out
    )
    assert.matches(
      'expected {"balance":100,"id":"a"}\n    found    {"balance":99,"id":"a"}',
      out,
      1,
      true
    )
    local told = out:match "^(.-)\n\n  to replay it"
    local replayed = folder:skald {
      "repl",
      stdin = "r = "
        .. out:match "in the REPL:  ([^\n]*)"
        .. "\nprint(r.run.status, r.state.bank[1].balance)",
    }
    assert.matches(told .. "\n\n1 finding\ncompensated\t99\n", replayed.out, 1, true)
    local again = process.run(
      "sh",
      { "-c", process.SKALD .. out:match "in a shell:   skald([^\n]*)", cwd = folder.path }
    )
    assert.same({ 1, told }, { again.status, again.out:sub(1, #told) })
  end)

  it("names the steps that it never reached, and its time limit", function()
    local folder = shop.with {
      'saga.step "credit" {',
      'saga.step "rare" { when = function() end, action = print }, saga.step "credit" {',
    }
    local out = folder:skald({ "verify", "test.lua", "--time=200ms", "--random=100000000" }).out
    assert.matches(
      "2 of 3 steps.*time limit of 200 ms was reached.*never reached: rare\n.*no findings",
      out
    )
  end)

  it("stops at its time limit in a run that never ends", function()
    local loop =
      'saga.machine "m" { next = function() return "z" end, saga.sleep "z" { duration = 1 } },'
    local folder = shop.with(
      { '  saga.step "credit"', loop .. 'saga.step "credit"' },
      { ["skald.conf"] = 'participants = "models"; limits = { steps = 10000000 }' }
    )
    local report = folder:json { "verify", "test.lua", "--time=100ms" }
    assert.same({ "time", "endless" }, { report.cut_by, report.findings[1].check })
  end)

  it("replays any schedule, and says which fault never came about", function()
    for schedule, last in pairs {
      ['[{"fault":"crash","commit":1,"stored":true}]'] = "the engine crashes just after its commit 1",
      ['[{"fault":"crash","commit":99}]'] = "the engine crashes just before its commit 99 (this never came about)",
      ['[{"fault":"cancel","step":"debit"},{"fault":"error","phase":"compensate","lasting":true}]'] = "the compensation of 'any step' gets a 500, every time",
    } do
      local told = shop.with({}):json { "verify", "test.lua", "--schedule", schedule }
      assert.same({ true, last }, { told.ok, told.faults[#told.faults] })
    end
  end)

  it("takes canned replies for a service with no model, and says what that weakens", function()
    local uses_rates = {
      DEBIT,
      'assert(rates:get("/rates/EUR").rate == 2); ' .. DEBIT,
      "local bank =",
      'local rates = saga.service "rates"; local bank =',
    }
    assert.matches(
      "service 'rates' has no Lua participant",
      shop.with(uses_rates):skald({ "verify", "test.lua" }).err
    )
    local function with_canned(route)
      return {
        EXAMPLES,
        ("canned = { rates = { [%q] = { rate = 2 } } }, %s"):format(route, EXAMPLES),
        table.unpack(uses_rates),
      }
    end
    local report = verify(with_canned "GET /rates/{currency}")
    assert.same({ true, 1 }, { report.ok, #report.weaknesses })
    assert.matches("'rates' is canned replies: its rollback", report.weaknesses[1])
    assert.matches(
      "nothing answers GET /rates/EUR of service 'rates'",
      shop.with(with_canned "GET /other"):skald({ "verify", "test.lua" }).err
    )
  end)

  it("takes an input, signals and participants as flags", function()
    local folder = shop.with(
      { '  saga.step "credit"', '  saga.wait "go" { input = "integer" }, saga.step "credit"' },
      { ["skald.conf"] = "" }
    )
    local words = {
      "verify",
      "test.lua",
      "--participants",
      "models",
      "--input",
      '{"amount":7}',
      "--signal",
      "go=1",
      "--schedule",
      "[]",
    }
    assert.equal(7, folder:json(words).state.bank[2].balance)
    words[8] = "go"
    assert.matches("the input is refused: payload must be an integer", folder:skald(words).err)
  end)

  it("refuses a schedule that could never happen", function()
    for schedule, problem in pairs {
      ['[{"fault":"eror"}]'] = "did you mean 'error'",
      ['[{"fault":"error","step":"debt"}]'] = "has no step 'debt'; did you mean 'debit'",
      ['[{"fault":"crash"}]'] = "needs a `commit`",
      ['[{"fault":"deadline","step":"debit"}]'] = "its saga has none",
      ["["] = "not valid JSON",
    } do
      local child = shop.with({}):skald { "verify", "test.lua", "--schedule", schedule }
      assert.equal(2, child.status)
      assert.matches(problem, child.err)
    end
  end)

  for _, file in ipairs(require("skald.system").list(SAGAS)) do
    if file:find "%.lua$" or file:find "%.json$" then
      it("passes the example " .. file .. ", and reaches all of it", function()
        -- Under the sanitizers, all pairs would take minutes.
        local limit = process.IS_SANITIZED and "--time=3s" or "--time=5m"
        local report =
          process.folder():json { "verify", SAGAS .. "/" .. file, limit, "--random=100" }
        assert.same({}, report.findings)
        assert.same({}, report.coverage.never_reached)
        assert.is_true(report.stages[2].is_whole or limit == "--time=3s")
      end)
    end
  end
end)

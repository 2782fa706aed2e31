local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local shop = require "spec.support.shop"

local SAGAS = process.ROOT .. "/sagas"
local NO_BARRIER = { "  undoes =", "  barrier = false, undoes =" }

local function drill(folder, ...)
  return folder:json { "drill", "test.lua", "--delay=100ms", "--runs=4", ... }
end

local function named(report, verdict)
  local found = {}
  for _, scenario in ipairs(report.scenarios) do
    found[#found + 1] = scenario.verdict == verdict and scenario.name or nil
  end
  return found
end

describe("a drill", function()
  after_each(process.clean_up)

  it("holds its whole library, measures it, and leaves no file", function()
    local folder = shop.with { 'backoff = "10ms"', 'backoff = "10ms", timeout = "5s"' }
    local before = folder:list()
    local report = folder:json {
      "drill",
      "test.lua",
      "--delay=100ms",
      "--runs=4",
      env = { TMPDIR = folder.path },
    }
    assert.same({
      "rollback from the end",
      "rollback from debit",
      "rollback from credit",
      "each compensation sent 2 times",
      "each compensation sent 3 times",
      "debit arrives after its compensation",
      "credit arrives after its compensation",
      "compensator of credit delayed by 100 ms",
      "compensator of credit refused",
      "compensator of credit keeps failing",
      "load",
    }, named(report, "pass"))
    local backlog, load = report.scenarios[10], report.scenarios[11]
    local peak = 0
    for _, sample in ipairs(backlog.backlog) do
      peak = math.max(peak, sample.letters)
    end
    assert.same(
      { 4, 0, 4 * 3, 4 },
      { peak, backlog.backlog[#backlog.backlog].letters, backlog.retries, backlog.compensated }
    )
    assert.is_true(
      load.completed == 4 and load.throughput > 0 and load.latency_ms.p50 <= load.latency_ms.p99
    )
    assert.same(before, folder:list())
  end)

  it("fails on a participant whose barrier is off, in text and in JUnit XML", function()
    local folder = shop.with(NO_BARRIER)
    local ran = folder:skald {
      "drill",
      "test.lua",
      "--runs=2",
      "--scenario=repeat",
      "--scenario=load",
      "--junit=out.xml",
    }
    assert.equal(1, ran.status)
    assert.matches("\nfail +each compensation sent 2 times.*\npass +load", ran.out)
    assert.matches(
      'bank before  {"balance":100,"id":"a"}\n.*bank after   {"balance":110,"id":"a"}',
      ran.out
    )
    assert.matches(
      '<testsuite name="test" tests="3" failures="2".*<failure message="every run was rolled back, but the state of &#39;bank&#39;',
      folder:read "out.xml"
    )
  end)

  it("fails when no rehearsal gets to its end", function()
    local refusing = {
      '["POST /debit"] = move("a", -1)',
      '["POST /debit"] = function() saga.reject "no_funds" end',
    }
    local report = drill(shop.with(refusing), "--scenario=repeat")
    assert.matches("every run failed by itself, at .*no_funds", report.scenarios[1].problems[1])
  end)

  it("waits for detached steps, and keeps its database if they are not done", function()
    local folder = shop.with {
      'compensate = function(ctx) bank:post("/reverse", amount(ctx)) end,',
      "detach = true,",
      '"/credit", amount',
      '"/nowhere", amount',
    }
    local ran = folder:skald {
      "drill",
      "test.lua",
      "--scenario=load",
      "--runs=1",
      "--patience=300ms",
      env = { TMPDIR = folder.path },
    }
    assert.equal(1, ran.status)
    assert.matches("--db " .. folder.path, ran.err, 1, true)
  end)

  it("calls no listener in a rehearsal", function()
    local listens =
      'listeners = { run_compensated = function() bank:notify("/credit", { amount = 1 }) end }, examples ='
    assert.is_true(drill(shop.with { "examples =", listens }, "--scenario=rollback").ok)
  end)

  it("fails on a compensator that swallows its failure", function()
    local report = drill(
      shop.with {
        'bank:post("/reverse", amount(ctx))',
        'pcall(bank.post, bank, "/reverse", amount(ctx))',
      },
      "--scenario=refused"
    )
    assert.matches("no run got stuck", report.scenarios[1].problems[1])
  end)

  it(
    "retries a compensator that is delayed past its timeout, and waits for the delayed call",
    function()
      local timeout =
        { 'saga.step "credit" {', 'saga.step "credit" { compensation = { timeout = "1s" },' }
      local folder = shop.with { timeout[1], timeout[2], table.unpack(NO_BARRIER) }
      local slow = folder:json({
        "drill",
        "test.lua",
        "--runs=1",
        "--scenario=slow",
        "--delay=1500ms",
      }).scenarios[1]
      assert.same(
        { 1, { '{"balance":-5,"id":"b"}' } },
        { slow.retries, slow.differences.bank.surplus }
      )
    end
  )

  it(
    "reads real participants through the user's function, takes their scenarios, and reaches the pager",
    function()
      local folder, pager =
        shop.with({}, {
          ["drills/test.lua"] = [[return {
        input = function(n) return { amount = n % 2 + 1 } end,
        state = function(service) return { accounts = service("bank"):get "/_state" } end,
        scenarios = {
          { name = "lossy", faults = { { fault = "reply_lost" } }, expect = "completed",
            check = function(outcome) return outcome.after.accounts[2].balance == 6 end },
          { name = "wrong", faults = { { fault = "rejected", step = "credit" } }, expect = "completed" },
          { name = "void", faults = { { fault = "error", phase = "confirm" } }, rehearsal = true } } }]],
        }), http.mock()
      local bank = folder:listen { "participants", "models" }
      folder:write(
        "skald.conf",
        ("services = { bank = %q, pager = %q }; alerts = { service = 'pager' }"):format(
          bank.url .. "/bank",
          pager.url
        )
      )
      local report = drill(
        folder,
        "--scenario=refused",
        "--scenario=lossy",
        "--scenario=wrong",
        "--scenario=void"
      )
      assert.same(
        { { "compensator of credit refused", "lossy" }, { "wrong" }, { "void" } },
        { named(report, "pass"), named(report, "fail"), named(report, "skip") }
      )
      assert.same({ "CRITICAL", {} }, { pager.requests[1].json.level, report.notes })
      folder:remove "drills/test.lua"
      assert.matches("no state was read", drill(folder, "--scenario=load").notes[1])
    end
  )

  it("sends --signal though its inputs are its own and the saga has no example", function()
    local folder = shop.with(
      { "examples = { { input = { amount = 5 } } },", 'saga.wait "go" {},' },
      { ["drills/test.lua"] = "return { input = function() return { amount = 1 } end }" }
    )
    assert.equal(
      4,
      drill(folder, "--scenario=load", "--signal=go", "--patience=10s").scenarios[1].completed
    )
  end)

  it("keeps to a rate and a length", function()
    local load = shop
      .with({})
      :json({ "drill", "test.lua", "--scenario=load", "--rate=20", "--duration=500ms" }).scenarios[1]
    assert.is_true(load.runs >= 1 and load.runs <= 11 and load.completed == load.runs)
  end)

  describe("of a service that is not on loopback", function()
    local words =
      { "drill", "test.lua", "--service", "bank=http://user:secret@bank.invalid/secret" }

    it("names it, and sends nothing when nobody can be asked", function()
      local ran = shop.with({}):skald(words)
      assert.same({
        2,
        "target  bank  http://bank.invalid\nskald: not on loopback: bank. Nothing was sent; --yes sends to them\n",
      }, { ran.status, ran.err })
    end)

    it("asks on a terminal, and takes no for an answer", function()
      local child = process.spawn_on_terminal(
        process.SKALD .. " " .. table.concat(words, " "),
        shop.with({}).path
      )
      child:await_output "Send them%? %[y/N%]"
      child.stdin:write "\n"
      child:await_output "nothing was sent"
    end)
  end)

  it("that is interrupted heals its faults, and ends its runs first", function()
    local bank = http.mock()
    bank:on("/credit", "hold", 200)
    local child =
      shop
        .with({})
        :spawn { "drill", "test.lua", "--service", "bank=" .. bank.url, "--runs=1", "--json" }
    local held = bank:await_call "/credit"
    child:signal "sigint"
    held.release()
    assert.same({ 130, "debit credit reverse refund" }, { child:wait().status, bank:trail() })
    assert.equal(1, #json.decode(child.out).scenarios)
  end)

  it("passes on the examples", function()
    local children = {}
    for _, file in ipairs(require("skald.system").list(SAGAS)) do
      if file:find "%.lua$" then
        children[file] =
          process.folder():spawn { "drill", SAGAS .. "/" .. file, "--runs=2", "--delay=200ms" }
      end
    end
    for file, child in pairs(children) do
      assert.equal(0, child:wait().status, file .. "\n" .. child.out .. child.err)
      assert.matches(" passed, 0 failed, 0 skipped", child.out)
    end
  end)
end)

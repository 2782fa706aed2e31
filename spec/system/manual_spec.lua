-- The manual's whole examples. fragments_spec.lua has the rest.

local blocks = require("spec.support.manual").blocks
local process = require "spec.support.process"

describe("the manual's", function()
  after_each(process.clean_up)

  it("first saga does what the README shows", function()
    local folder = process.folder { ["checkout.lua"] = blocks("README.md", "lua")[1] }
    local input, shown = blocks("README.md", "console")[1]:match "%-%-input '(.-)'\n(.*)"
    local ran = folder:skald {
      "run",
      "checkout.lua",
      "--participants",
      process.ROOT .. "/sagas/participants",
      "--input",
      input,
    }
    local function without_particulars(trace)
      return (trace:gsub("%x+%-[%x-]+", "ID"):gsub("[%d.]+ m?s", "T"))
    end
    assert.equal(without_particulars(shown), without_particulars(ran.out))
  end)

  it("routing slip runs", function()
    local ran = process.folder({ ["buy.lua"] = blocks("docs/slips.md", "lua")[1] }):json {
      "run",
      "buy.lua",
      "--participants",
      process.ROOT .. "/sagas/participants",
      "--input",
      blocks("docs/slips.md", "json")[1],
    }
    assert.same({ "txn-1", 200 }, { ran.output.variables.txn, ran.output.variables.grams })
  end)

  it("steered saga pays, and is taken back", function()
    local path = process.folder({ ["charge.lua"] = blocks("docs/steering.md", "lua")[1] }).path
    local t = require("saga.test").open(
      path .. "/charge.lua",
      { participants = process.ROOT .. "/sagas/participants" }
    )
    local before, run = t:state "channel", t:run { order = "A", customer = "alice", amount = 5 }
    t:assert_status(run, "completed")
    t:compensate(run)
    assert.same({ "compensated", before }, { run.status, t:state "channel" })
  end)

  it("spec passes", function()
    local path = process.folder({ ["my_spec.lua"] = blocks("docs/testing.md", "lua")[1] }).path
    local ran =
      process.run(process.SKALD, { "test", path .. "/my_spec.lua", cwd = process.ROOT .. "/sagas" })
    assert.matches("1 success / 0 failures / 0 errors", ran.out)
  end)

  it("typed saga runs", function()
    local ran = process
      .folder()
      :skald { "repl", process.ROOT .. "/sagas", stdin = blocks("docs/repl.md", "lua")[2] }
    assert.same({ 0, "" }, { ran.status, ran.err })
    assert.matches("ok +look.*completed", ran.out)
  end)

  it("participant and settings load", function()
    local folder = process.folder {
      ["bank.lua"] = blocks("docs/participants.md", "lua")[1],
      ["skald.conf"] = blocks("docs/settings.md", "lua")[1],
    }
    assert.equal("ok     ./bank.lua (bank)\n", folder:skald({ "check", "./bank.lua" }).out)
  end)

  it("hook takes a webhook that is signed as Stripe signs", function()
    local folder = process.folder {
      ["hooks/stripe.lua"] = blocks("docs/hooks.md", "lua")[1],
      ["skald.conf"] = 'services = { stripe = { url = "http://127.0.0.1:1", secrets = { webhook_secret = "whsec_1" } } }',
      ["pay.lua"] = 'local saga = require "saga"; saga.service "stripe"; return saga "pay" { saga.wait "paid" {} }',
    }
    local test = require "saga.test"
    local t = test.open(folder.path .. "/pay.lua")
    local run = t:run()
    local body = ('{"id":"evt_1","type":"payment_intent.succeeded","data":{"object":{"id":"pi_1","metadata":{"run":"%s"}}}}'):format(
      run.id
    )
    assert.equal(
      400,
      (t:webhook("stripe", body, { ["Stripe-Signature"] = ("t=%d,v1=00"):format(t:time()) }))
    )
    assert.equal(200, (t:webhook("stripe", body, {
      ["Stripe-Signature"] = ("t=%d,v1=00,v1=%s"):format(
        t:time(),
        test.crypto.hex(test.crypto.hmac("whsec_1", t:time() .. "." .. body))
      ),
    })))
    t:assert_status(run, "completed")
  end)

  it("barrier in SQL stops a repeat, an empty compensation and a late action", function()
    local tables, claim_key, action, compensation = table.unpack(blocks("docs/protocol.md", "sql"))
    local folder = process.folder()
    folder:sql("p.db", tables)
    local function changes(sql, name)
      return folder:sql("p.db", sql:gsub(":%a+", "'" .. name .. "'") .. "select changes()")
    end
    assert.same({ "1", "0" }, { changes(claim_key, "k"), changes(claim_key, "k") })
    assert.same(
      { "1", "1", "0" },
      { changes(action, "a"), changes(compensation, "a"), changes(compensation, "a") }
    )
    assert.same({ "0", "0" }, { changes(compensation, "b"), changes(action, "b") })
  end)
end)

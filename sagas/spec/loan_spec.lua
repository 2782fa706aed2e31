-- Run from the folder above, with: skald test

local test = require "saga.test"

describe("a loan", function()
  local t, run
  before_each(function()
    t = test.open "loan.lua"
    run = t:run { customer = "bob", amount = 5000 }
  end)

  it("is paid out when it is approved, days later", function()
    t:advance "3d"
    t:assert_status(run, "waiting")
    t:signal(run, "approved", { by = "ana" })
    assert.same({ approved_by = "ana" }, run.output)
    t:assert_order { "POST /loans", "POST /reminders", "POST /payouts" }
  end)

  it("reminds twice in six days, and then expires", function()
    t:advance "7d"
    assert.equal("expired", run.failure.code)
    t:assert_called("POST /reminders", 2)
    assert.same({}, t:state("bank").loans)
  end)
end)

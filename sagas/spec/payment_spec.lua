-- Run from the folder above, with: skald test

local test = require "saga.test"

local ORDER = { order_id = "A-1", customer = "alice", merchant = "bookshop", amount = 1999 }

describe("a payment", function()
  local t
  before_each(function() t = test.open "payment.lua" end)

  it("charges, credits and notifies", function()
    t:assert_status(t:run(ORDER), "completed")
    t:assert_order { "channel POST /charges", "ledger POST /credits", "merchants" }
    assert.same({ id = "bookshop", balance = 1999 }, t:state("ledger")[1])
  end)

  it("is not charged twice when the channel's reply is lost", function()
    t:inject { fault = "reply_lost", step = "charge.card" }
    t:assert_status(t:run(ORDER), "completed")
    t:assert_called("channel POST /charges", 1)
  end)

  it("waits for an operator when its refund is refused", function()
    t:stub("ledger", "POST /credits", test.reply(403, { code = "frozen" }))
    t:inject { fault = "rejected", step = "charge.card", phase = "compensate", lasting = true }
    local run = t:run(ORDER)
    t:assert_status(run, "stuck")
    t:heal()
    t:retry(run)
    t:assert_status(run, "compensated")
    assert.equal("frozen", run.failure.code)
  end)
end)

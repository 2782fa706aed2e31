local test = require "saga.test"

local function order(amount)
  return { order_id = "A-1", item = "book", card = "4242424242424242", amount = amount }
end

describe("an order", function()
  it("is paid for", function()
    local t = test.open "order.lua"
    t:assert_status(t:run(order(1999)), "completed")
    assert.same({ { order_id = "A-1", amount = 1999 } }, t:state "bank")
  end)

  it("releases its goods when the card is declined", function()
    local t = test.open "order.lua"
    t:assert_status(t:run(order(20000)), "compensated")
    assert.same({}, t:state "stock")
  end)
end)

-- Reserves the goods and charges for them. If the charge fails, the goods are released.

local saga = require "saga"
local stock, bank = saga.service "stock", saga.service "bank"

return saga "order" {
  input = { order_id = "string", item = "string", card = "string", amount = "integer" },

  -- `skald verify` tries these under every fault.
  examples = {
    { input = { order_id = "A-1", item = "book", card = "4242424242424242", amount = 1999 } },
  },

  saga.step "reserve" {
    action = function(ctx)
      stock:post("/reservations", { order = ctx.input.order_id, item = ctx.input.item })
    end,
    compensate = function(ctx) stock:post("/releases", { order = ctx.input.order_id }) end,
  },

  saga.step "charge" {
    action = function(ctx)
      local input = ctx.input
      local charge =
        bank:post("/charges", { order = input.order_id, card = input.card, amount = input.amount })
      ctx:label("txn", charge.txn) -- for: skald runs --label txn=...
      return charge
    end,
    -- It goes by the order, because after a lost reply there is no result to go by.
    compensate = function(ctx) bank:post("/refunds", { order = ctx.input.order_id }) end,
  },

  output = function(ctx) return { txn = ctx.results.charge.txn } end,
}

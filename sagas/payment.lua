-- A payment across five services. Amounts are in cents.
--
-- Each compensator names what it undoes by the order id from the input. It cannot count on its
-- action's result, because it also runs when the action's reply was lost.

local saga = require "saga"
local step = saga.step

local orders = saga.service "orders"
local risk = saga.service "risk"
local channel = saga.service "channel"
local ledger = saga.service "ledger"
local merchants = saga.service "merchants"

---@param ctx saga.Context
---@return table # the body of most calls
local function payment(ctx)
  local input = ctx.input
  return {
    order = input.order_id,
    customer = input.customer,
    merchant = input.merchant,
    amount = input.amount,
  }
end

return saga "payment" {
  input = {
    order_id = "string",
    customer = "string",
    merchant = "string",
    amount = "integer",
    note = "string?",
  },
  deadline = "30s",

  step "order" {
    action = function(ctx) return orders:post("/orders", ctx.input) end,
    compensate = function(ctx) orders:post("/cancellations", payment(ctx)) end,
  },

  step "risk" {
    action = function(ctx) return risk:post("/holds", payment(ctx)) end,
    compensate = function(ctx) risk:post("/releases", payment(ctx)) end,
  },

  step "charge" {
    -- Three tries, 5 s apart, when the channel does not answer. A decline is final.
    timeout = "5s",
    retries = { timeout = 2, rejected = 0 },
    backoff = { "5s" },
    action = function(ctx) return channel:post("/charges", payment(ctx)) end,

    -- The customer may have been charged though the reply was lost, so ask before trying again.
    probe = function(ctx)
      local charges = channel:get("/charges", { query = { order = ctx.input.order_id } })
      return charges[1]
    end,

    -- A refund that fails goes to the manual queue, and the hold and the order are undone meanwhile.
    compensate = function(ctx) channel:post("/refunds", payment(ctx)) end,
    compensation = { backoff = "200ms", degrade = true, redrive = false },
  },

  step "ledger" {
    action = function(ctx) return ledger:post("/credits", payment(ctx)) end,
    compensate = function(ctx) ledger:post("/reversals", payment(ctx)) end,
  },

  -- The payment neither waits for the merchant's inbox nor fails by it.
  step "notify" {
    detach = true,
    action = function(ctx)
      local input = ctx.input
      merchants:post(
        "/notices",
        { merchant = input.merchant, order = input.order_id, txn = ctx.results.charge.txn }
      )
    end,
  },

  output = function(ctx) return { order = ctx.results.order.id, txn = ctx.results.charge.txn } end,
}

-- A payment through a provider that answers "processing" and tells the outcome by webhook.
-- lib/acme.lua signs the calls, and hooks/acme.lua takes the webhooks.

local provider = require "acme"
local saga = require "saga"

local acme, ledger = provider.service(), saga.service "ledger"

---@param ctx saga.Context
---@return table? # nil if Acme has not heard of it
local function look_up(ctx)
  local payment, response = acme:get("/payments", { query = { reference = ctx.id }, accept = 404 })
  return response.status == 200 and payment or nil
end

return saga "deposit" {
  input = { order_id = "string", customer = "string", merchant = "string", amount = "integer" },
  deadline = "10m",

  saga.step "pay" {
    action = function(ctx)
      local input = ctx.input
      acme:post("/payments", nil, {
        form = {
          reference = ctx.id,
          customer = input.customer,
          amount = input.amount,
          metadata = { order = input.order_id },
        },
      })
      -- A signal says only that it is worth looking: webhooks come late, twice and out of order.
      local payment = look_up(ctx)
      if payment.status == "processing" then
        return saga.pending { after = "1m", signal = "settled" }
      end
      if payment.status == "failed" then saga.reject(payment.reason) end
      return { txn = payment.txn }
    end,
    compensate = function(ctx, paid)
      local payment = paid or look_up(ctx)
      -- If it only reaches Acme later, its webhook is late, and the hook starts a refund.
      if not payment or payment.status == "failed" then return end
      if not payment.txn then return saga.pending { after = "1m", signal = "settled" } end
      return provider.refund(acme, payment.txn, "1m")
    end,
  },

  saga.step "credit" {
    action = function(ctx)
      local input = ctx.input
      return ledger:post(
        "/credits",
        { order = input.order_id, merchant = input.merchant, amount = input.amount }
      )
    end,
    compensate = function(ctx) ledger:post("/reversals", { order = ctx.input.order_id }) end,
  },

  output = function(ctx) return { txn = ctx.results.pay.txn } end,

  examples = {
    { input = { order_id = "C-{n}", customer = "alice", merchant = "bookshop", amount = 1999 } },
  },
}

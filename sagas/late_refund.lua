-- Gives back a payment that went through after its deposit had been rolled back.
-- hooks/acme.lua starts it. A detached step is never given up.

local provider = require "acme"
local saga = require "saga"

local acme = provider.service()

return saga "late_refund" {
  input = { txn = "string" },

  saga.step "refund" {
    detach = true,
    action = function(ctx) return provider.refund(acme, ctx.input.txn, "5s") end,
  },

  examples = { { input = { txn = "txn-0" } } },
}

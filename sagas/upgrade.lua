-- A pivot, and an optimistic version. The version is read in a step of its own, so that every retry
-- of the change is based on the same one.

local pay_from_wallet = require "wallet"
local saga = require "saga"

local members = saga.service "members"

return saga "upgrade" {
  input = { customer = "string", tier = "string", price = "integer" },

  saga.step "member" {
    action = function(ctx)
      return members:get("/members", { query = { name = ctx.input.customer } })
    end,
  },

  pay_from_wallet "money",

  -- A member who has seen the new tier keeps it. If this step may have happened, the run goes on.
  saga.step "change" {
    pivot = true,
    retries = { conflict = 0 },
    action = function(ctx)
      local input = ctx.input
      local change = {
        member = input.customer,
        tier = input.tier,
        based_on = ctx.results.member.version,
        author = ctx.id,
      }
      return members:post("/changes", change)
    end,
  },

  output = function(ctx) return ctx.results.change end,

  examples = { { input = { customer = "alice", tier = "gold", price = 99 } } },
}

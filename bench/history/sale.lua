-- A short saga with a label, to fill a database quickly. With `fail` it is rolled back.

local saga = require "saga"

local shop = saga.service "shop"

return saga "sale" {
  saga.step "charge" {
    action = function(ctx)
      ctx:label("txn", ctx.input.id)
      return shop:post("/charge", ctx.input)
    end,
    compensate = function(ctx) shop:post("/undo/charge", ctx.input) end,
  },
  saga.step "refuse" {
    when = function(ctx) return ctx.input.fail end,
    action = function() saga.reject "refused" end,
  },
}

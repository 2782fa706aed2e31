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
---@return table # the options of a call whose path has {order} in it
local function this_order(ctx) return { path = { order = ctx.input.order_id } } end

return saga "payment" {
  input = {
    order_id = "string",
    customer = "string",
    merchant = "string",
    amount = "integer",
    note = "string?",
  },

  step "order" {
    action = function(ctx) return orders:post("/orders", ctx.input) end,
    compensate = function(ctx) orders:post("/orders/{order}/cancel", {}, this_order(ctx)) end,
  },

  step "risk" {
    action = function(ctx)
      local input = ctx.input
      return risk:post(
        "/holds",
        { order = input.order_id, customer = input.customer, amount = input.amount }
      )
    end,
    compensate = function(ctx) risk:post("/holds/{order}/release", {}, this_order(ctx)) end,
  },

  step "charge" {
    timeout = "5s",
    action = function(ctx)
      local input = ctx.input
      return channel:post(
        "/charges",
        { order = input.order_id, customer = input.customer, amount = input.amount }
      )
    end,
    compensate = function(ctx) channel:post("/charges/{order}/refund", {}, this_order(ctx)) end,
  },

  step "ledger" {
    action = function(ctx)
      local input = ctx.input
      return ledger:post(
        "/credits",
        { order = input.order_id, merchant = input.merchant, amount = input.amount }
      )
    end,
    compensate = function(ctx) ledger:post("/credits/{order}/reverse", {}, this_order(ctx)) end,
  },

  -- A message cannot be taken back, so it goes last.
  step "notify" {
    action = function(ctx)
      local notice = { order = ctx.input.order_id, txn = ctx.results.charge.txn }
      merchants:post("/merchants/{id}/notices", notice, { path = { id = ctx.input.merchant } })
    end,
  },

  output = function(ctx) return { order = ctx.results.order.id, txn = ctx.results.charge.txn } end,
}

-- Try, confirm, cancel. A seat and its price are only held until both are sure, so nobody ever sees
-- a sale that is then taken back.

local pay_from_wallet = require "wallet"
local saga = require "saga"

local seats = saga.service "seats"

---@param ctx saga.Context
---@return table # the options of a call about this step's booking
local function this_booking(ctx) return { path = { id = ctx:uuid "booking" } } end

return saga "ticket" {
  input = { customer = "string", seat = "string", price = "integer" },

  saga.parallel "hold" {
    saga.step "seat" {
      action = function(ctx)
        return seats:post("/bookings", { id = ctx:uuid "booking", seat = ctx.input.seat })
      end,
      confirm = function(ctx) seats:post("/bookings/{id}/confirm", {}, this_booking(ctx)) end,
      compensate = function(ctx) seats:post("/bookings/{id}/cancel", {}, this_booking(ctx)) end,
    },
    pay_from_wallet "money",
  },

  output = function(ctx) return { booking = ctx.results.seat.id } end,

  examples = { { input = { customer = "alice", seat = "F{n}", price = 45 } } },
}

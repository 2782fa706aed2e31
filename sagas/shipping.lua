-- Ships a parcel. order.lua starts it as a child, and it can also be run by itself.

local saga = require "saga"

local carrier = saga.service "carrier"

---@param ctx saga.Context
---@return table
local function parcel(ctx)
  return { id = ctx.id, country = ctx.input.country, grams = ctx.input.grams }
end

return saga "shipping" {
  input = { country = "string", grams = "integer" },

  saga.step "label" {
    action = function(ctx) return carrier:post("/labels", parcel(ctx)) end,
    compensate = function(ctx) carrier:post("/labels/void", parcel(ctx)) end,
  },
  saga.step "pickup" {
    action = function(ctx) carrier:post("/pickups", parcel(ctx)) end,
    compensate = function(ctx) carrier:post("/pickups/cancel", parcel(ctx)) end,
  },

  output = function(ctx) return { tracking = ctx.results.label.tracking, grams = ctx.input.grams } end,

  examples = { { input = { country = "PT", grams = 1200 } } },
}

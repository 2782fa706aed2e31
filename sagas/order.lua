-- An order with many lines, and a child saga that ships it. One customer's orders go one at a time.

local pay_from_wallet = require "wallet"
local saga = require "saga"

local warehouse = saga.service "warehouse"

return saga "order" {
  input = {
    customer = "string",
    country = "string",
    price = "integer",
    lines = { { sku = "string", count = "integer" } },
  },
  lock = function(ctx) return "customer " .. ctx.input.customer end,

  saga.each "lines" {
    over = function(ctx) return ctx.input.lines end,
    concurrency = 8,
    saga.step "reserve" {
      action = function(ctx) return warehouse:post("/reservations", ctx.item) end,
      compensate = function(ctx) warehouse:post("/releases", ctx.item) end,
    },
  },

  saga.child "ship" {
    saga = "shipping",
    input = function(ctx)
      local grams = 0
      for _, line in ipairs(ctx.results.lines) do
        grams = grams + line.reserve.grams
      end
      return { country = ctx.input.country, grams = grams }
    end,
  },

  pay_from_wallet "money",

  output = function(ctx) return ctx.results.ship end,

  examples = {
    {
      input = {
        customer = "alice",
        country = "PT",
        price = 74,
        lines = { { sku = "tea", count = 3 }, { sku = "cup", count = 2 } },
      },
    },
  },
}

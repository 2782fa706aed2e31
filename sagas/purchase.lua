-- A participant that answers 202. The script looks like any other: the step waits for the callback,
-- and if that says "out of stock" the run rolls back.

local pay_from_wallet = require "wallet"
local saga = require "saga"

local inventory = saga.service "inventory"

---@param ctx saga.Context
---@return table
local function goods(ctx) return { sku = ctx.input.sku, count = ctx.input.count } end

return saga "purchase" {
  input = { customer = "string", sku = "string", count = "integer", price = "integer" },

  pay_from_wallet "money",

  saga.step "pick" {
    callback_timeout = "1m",
    action = function(ctx) inventory:post("/picks", goods(ctx)) end, -- its result comes by callback
    compensate = function(ctx) inventory:post("/returns", goods(ctx)) end,
  },

  output = function(ctx) return ctx.results.pick end,

  examples = { { input = { customer = "alice", sku = "tea", count = 2, price = 50 } } },
}

-- A payment across five services, through one of three channels. Amounts are in cents.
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

local CHANNELS = { card = "", app = "/app", transfer = "/transfer" }

---@param name string
---@param options table how this channel is tried
---@return saga.Node
local function charge(name, options)
  local base = CHANNELS[name]
  function options.action(ctx) return channel:post(base .. "/charges", payment(ctx)) end

  -- The customer may have been charged though the reply was lost, so ask before trying again.
  function options.probe(ctx)
    return channel:get("/charges", { query = { order = ctx.input.order_id } })[1]
  end

  -- A refund that fails goes to the manual queue, and the hold and the order are undone meanwhile.
  function options.compensate(ctx) channel:post(base .. "/refunds", payment(ctx)) end
  options.compensation = { backoff = "200ms", degrade = true, redrive = false }
  return step(name)(options)
end

---@param name string a channel's
---@return table
local function example(name)
  local input =
    { order_id = "A-{n}", customer = "alice", merchant = "bookshop", amount = 1999, channel = name }
  return { name = name, input = input }
end

---@param accounts { balance: integer }[]
---@return integer
local function total(accounts)
  local sum = 0
  for _, account in ipairs(accounts) do
    sum = sum + account.balance
  end
  return sum
end

return saga "payment" {
  input = {
    order_id = "string",
    customer = "string",
    merchant = "string",
    amount = "integer",
    channel = "string?", -- card, app or transfer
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

  saga.choice "charge" {
    on = function(ctx)
      local name = ctx.input.channel
      if name == nil or name == saga.null then return "card" end
      if not CHANNELS[name] then saga.reject("unknown_channel", "there is no channel " .. name) end
      return name
    end,

    -- Three tries, 5 s apart, when the channel does not answer. A decline is final.
    charge("card", { timeout = "5s", retries = { timeout = 2, rejected = 0 }, backoff = { "5s" } }),
    -- The customer must tap their phone: the channel answers 202, and calls back.
    charge("app", { callback_timeout = "20s", retries = 0 }),
    charge("transfer", { timeout = "20s" }),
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

  -- For `skald verify` and `skald drill`, where {n} is the number of the run.
  examples = { example "card", example "app", example "transfer" },
  invariant = function(state, _, before)
    local paid = total(before.channel) - total(state.channel)
    return paid == total(state.ledger) - total(before.ledger), "the books do not balance"
  end,
}

-- A routing slip: submit the order, pay, take the product. The input lists the activities, so the
-- three files inputs/shop-*.json each take the product in another way.

local saga = require "saga"
local slip = require "saga.slip"

local orders = saga.service "orders"
local channel = saga.service "channel"
local warehouse = saga.service "warehouse"
local inventory = saga.service "inventory"
local audit = saga.service "audit"

---@param arguments table
---@return table
local function goods(arguments) return { sku = arguments.sku, count = arguments.count } end

---@param take string
---@return table
local function example(take)
  local itinerary = {
    { name = "submit order" },
    { name = "pay" },
    { name = take, arguments = { sku = "tea", count = 1 } },
  }
  return {
    input = {
      variables = { order = "S-{n}", customer = "alice", amount = 2500 },
      itinerary = itinerary,
    },
  }
end

return slip "shop" {
  slip.activity "submit order" {
    execute = function(_, arguments)
      local order = orders:post(
        "/orders",
        { order_id = arguments.order, customer = arguments.customer, amount = arguments.amount }
      )
      return { log = order }
    end,
    compensate = function(_, _, arguments)
      orders:post("/cancellations", { order = arguments.order })
    end,
  },

  slip.activity "pay" {
    execute = function(_, arguments)
      local charge = channel:post("/charges", arguments)
      return { log = charge, variables = { txn = charge.txn } }
    end,
    compensate = function(_, _, arguments) channel:post("/refunds", { order = arguments.order }) end,
  },

  -- 1. A remote activity: the warehouse itself gets the arguments, and answers with the log.
  slip.activity "take remotely" { service = warehouse, execute = "/take", compensate = "/take/undo" },

  -- 2. Request and reply: the activity is here, and asks a service that knows nothing of slips.
  slip.activity "take by request" {
    execute = function(_, arguments)
      local taken = warehouse:post("/reservations", goods(arguments))
      return { log = goods(arguments), variables = taken }
    end,
    compensate = function(_, _, arguments) warehouse:post("/releases", goods(arguments)) end,
  },

  -- 3. A message: the inventory answers 202 at once, and its failure arrives later, by a callback.
  slip.activity "take by message" {
    callback_timeout = "1m",
    execute = function(_, arguments) inventory:post("/picks", goods(arguments)) end,
    compensate = function(_, _, arguments) inventory:post("/returns", goods(arguments)) end,
  },

  subscribers = { { service = audit, path = "/events" } },

  examples = { example "take remotely", example "take by request", example "take by message" },
}

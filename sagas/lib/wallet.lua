-- A step that pays from a wallet, for the sagas that share it.

local saga = require "saga"

local wallet = saga.service "wallet"

---@param ctx saga.Context
---@return table # the options of a call about this step's freeze
local function this_freeze(ctx) return { path = { id = ctx:uuid "freeze" } } end

---Freezes the input's `price`. It is taken only when every step of the run has succeeded.
---@param name string
---@return saga.Node
return function(name)
  return saga.step(name) {
    action = function(ctx)
      wallet:post(
        "/freezes",
        { id = ctx:uuid "freeze", owner = ctx.input.customer, amount = ctx.input.price }
      )
    end,
    confirm = function(ctx) wallet:post("/freezes/{id}/confirm", {}, this_freeze(ctx)) end,
    compensate = function(ctx) wallet:post("/freezes/{id}/cancel", {}, this_freeze(ctx)) end,
  }
end

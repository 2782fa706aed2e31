-- Five steps, each one POST of the input. With `fail`, the fourth is refused: seven calls in all.

local saga = require "saga"

local shop = saga.service "shop"

local steps = {}
for i, name in ipairs { "order", "hold", "charge", "credit", "notify" } do
  steps[i] = saga.step(name) {
    action = function(ctx)
      return shop:post(i == 4 and ctx.input.fail and "/refuse" or "/" .. name, ctx.input)
    end,
    compensate = function(ctx) shop:post("/undo/" .. name, ctx.input) end,
  }
end

return saga "checkout"(steps)

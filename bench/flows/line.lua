-- One call. The child of lines.lua; started by itself, its runs all queue for one lock.

local saga = require "saga"

local shop = saga.service "shop"

return saga "line" {
  lock = function(ctx) return not ctx.parent and "everything" end,
  saga.step "hold" {
    action = function(ctx) return shop:post("/hold", ctx.input) end,
    compensate = function(ctx) shop:post("/undo/hold", ctx.input) end,
  },
}

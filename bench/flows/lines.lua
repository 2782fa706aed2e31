-- Two calls for each line of the input, or with `children` one child run. With `fail`, a last step is
-- refused, and every round is compensated.

local saga = require "saga"

local shop = saga.service "shop"

---@param name string
---@return saga.Node
local function call(name)
  local function body(ctx) return { order = ctx.input.id, line = ctx.item } end
  return saga.step(name) {
    action = function(ctx) return shop:post("/" .. name, body(ctx)) end,
    compensate = function(ctx) shop:post("/undo/" .. name, body(ctx)) end,
  }
end

return saga "lines" {
  saga.each "lines" {
    over = function(ctx) return ctx.input.lines end,
    concurrency = 16,
    saga.choice "how" {
      on = function(ctx) return ctx.input.children and "apart" or "here" end,
      saga.sequence "here" { call "hold", call "pack" },
      saga.child "apart" { saga = "line", input = function(ctx) return ctx.item end },
    },
  },
  saga.step "last" {
    action = function(ctx) shop:post(ctx.input.fail and "/refuse" or "/done", {}) end,
  },
}

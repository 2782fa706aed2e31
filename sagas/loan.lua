-- A loan that waits days for an approval. Meanwhile the run is only a row in the database.
--
--   skald run sagas/loan.lua --key L-1 --input @sagas/inputs/loan.json
--   skald signal L-1 approved '{"by":"ana"}'

local saga = require "saga"

local bank = saga.service "bank"

local WAITS = 3

---@param ctx saga.Context
---@return table
local function loan(ctx)
  return { id = ctx.id, customer = ctx.input.customer, amount = ctx.input.amount }
end

return saga "loan" {
  input = { customer = "string", amount = "integer" },

  saga.step "reserve" {
    action = function(ctx) bank:post("/loans", loan(ctx)) end,
    compensate = function(ctx) bank:post("/withdrawals", loan(ctx)) end,
  },

  -- Wait two days, remind the officer, and wait again. `ctx.argument` counts the waits.
  saga.machine "review" {
    next = function(ctx, last)
      if last ~= "decision" then return "decision", (ctx.argument or 0) + 1 end
      if ctx.signals.decision == "approved" then return nil end
      if ctx.signals.decision then saga.reject("declined", "by " .. ctx.results.decision.by) end
      if ctx.argument == WAITS then saga.reject("expired", "nobody decided in time") end
      return "remind", ctx.argument
    end,
    saga.wait "decision" {
      signals = { "approved", "declined" },
      input = { by = "string" },
      timeout = "2d",
      optional = { "timeout" },
    },
    saga.step "remind" {
      detach = true,
      action = function(ctx) bank:post("/reminders", loan(ctx)) end,
    },
  },

  saga.step "pay out" { pivot = true, action = function(ctx) bank:post("/payouts", loan(ctx)) end },

  output = function(ctx) return { approved_by = ctx.results.decision.by } end,

  examples = {
    {
      name = "at once",
      input = { customer = "alice", amount = 2500 },
      signals = { { name = "approved", payload = { by = "ana" } } },
    },
    {
      name = "after a reminder",
      input = { customer = "alice", amount = 2500 },
      signals = { { name = "approved", payload = { by = "ana" }, after = "3d" } },
    },
  },
}

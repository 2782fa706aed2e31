-- A transactional message: it is delivered if, and only if, its sender's own transaction commits.
--
-- 1. Prepare: the sender starts this run, with the transaction's id as the key.
-- 2. It runs its transaction, and then sends the signal `commit` or `abort`.
-- 3. If it dies in between, no signal comes, and the run asks it what became of the transaction.

local saga = require "saga"

local signups = saga.service "signups"
local bonuses = saga.service "bonuses"

return saga "message" {
  input = { transaction = "string", member = "string", points = "integer", ask_after = "number" },

  saga.machine "verdict" {
    next = function(ctx, last)
      if last == "told" and ctx.failures.told then return "ask back" end
      if not last or last == "ask back" and ctx.failures["ask back"] then return "told" end
      local verdict = ctx.signals.told or ctx.results["ask back"].verdict
      if verdict ~= "commit" then saga.reject("aborted", "the transaction did not commit") end
    end,
    saga.wait "told" {
      signals = { "commit", "abort" },
      timeout = function(ctx) return ctx.input.ask_after end,
      optional = true,
    },
    -- A sender that is down may well have committed, so its silence decides nothing.
    saga.step "ask back" {
      optional = true,
      action = function(ctx)
        return signups:post("/verdicts", { transaction = ctx.input.transaction })
      end,
    },
  },

  -- A detached step is redriven until it succeeds.
  saga.step "deliver" {
    detach = true,
    action = function(ctx)
      bonuses:post("/points", { member = ctx.input.member, points = ctx.input.points })
    end,
  },

  examples = {
    {
      name = "told",
      input = { transaction = "T-{n}", member = "ana", points = 100, ask_after = 10 },
      signals = { "commit" },
    },
    {
      name = "silent",
      input = { transaction = "T-{n}", member = "ana", points = 100, ask_after = 10 },
    },
  },
}

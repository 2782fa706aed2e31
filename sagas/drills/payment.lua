-- What `skald drill payment.lua` adds to its own scenarios.

return {
  -- Against a real system, this is the place to ask it for its books. Hosted participants are read anyway.
  state = function(service) return { books = service("ledger"):get "/_state" } end,

  scenarios = {
    {
      name = "the ledger's first reply is lost",
      faults = { { fault = "reply_lost", step = "ledger" } },
      expect = "completed",
      check = function(outcome)
        local credited = outcome.after.books[1].balance - outcome.before.books[1].balance
        return credited == 1999 * #outcome.runs, "a credit was booked twice, or not at all"
      end,
    },
  },
}

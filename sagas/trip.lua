-- A trip booked in parallel, with a fallback: if the hotel is full, a hostel will do. The trip goes
-- ahead without a car, but not without a flight or a bed.

local saga = require "saga"

local travel = saga.service "travel"

---@param kind string
---@param options table
---@return saga.Node
local function booking(kind, options)
  local function wanted(ctx) return { id = ctx:uuid "booking", kind = kind, city = ctx.input.city } end
  function options.action(ctx) return travel:post("/bookings", wanted(ctx)) end
  function options.compensate(ctx) travel:post("/cancellations", wanted(ctx)) end
  return saga.step(kind)(options)
end

return saga "trip" {
  input = { city = "string" },
  deadline = "1m",

  saga.parallel "book" {
    booking("flight", {}),
    saga.sequence "stay" {
      booking("hotel", { optional = true }),
      booking("hostel", { when = function(ctx) return ctx.failures.hotel end }),
    },
    booking("car", { optional = { "rejected" } }),
  },

  output = function(ctx)
    local results = ctx.results
    return { flight = results.flight, bed = results.hotel or results.hostel, car = results.car }
  end,

  examples = { { input = { city = "Lisbon" } } },
}

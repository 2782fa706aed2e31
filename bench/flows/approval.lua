-- Waits two days for a signal.

local saga = require "saga"

return saga "approval" { saga.wait "approved" { timeout = "2d" } }

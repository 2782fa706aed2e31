-- What the hook starts.

local saga = require "saga"

return saga "noted" { saga.wait "read" {} }

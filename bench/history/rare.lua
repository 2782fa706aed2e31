-- One run of this lies behind all the others.

local saga = require "saga"

return saga "rare" { saga.wait "never" {} }

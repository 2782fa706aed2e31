-- Starts busted for runner.c.

return function(words)
  _G.arg = { [0] = "busted", "--output=spec/support/report.lua", table.unpack(words) }
  -- Closing the state frees everything, which lets the leak checker tell what was really lost.
  local exit = os.exit
  os.exit = function(status) exit(status, true) end -- luacheck: ignore 122
  require "busted.runner" { standalone = false }
  return 0
end

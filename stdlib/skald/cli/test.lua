-- skald test: runs busted inside Skald's own Lua, where specs can require saga.test.

local exit = require "skald.toolkit.exit"
local system = require "skald.system"

local command = {}

---@param _ Flags
---@param ... string paths, and busted's own flags
---@return integer
function command.test(_, ...)
  if not pcall(require, "busted.core") then
    exit.usage "this needs busted for Lua 5.4; on Debian: apt-get install lua-busted"
  end
  if not ... and not system.file_kind "spec" then
    exit.usage "there is no folder spec here; name the specs to run"
  end
  _G.arg = { [0] = "busted", ... }
  -- Closing the state frees everything, which lets a leak checker tell what was really lost.
  local leave = os.exit
  function os.exit(status) -- luacheck: ignore 122
    leave((status == 0 or status == true) and 0 or exit.FINDING, true)
  end
  require "busted.runner" { standalone = false }
  return 0
end

return command

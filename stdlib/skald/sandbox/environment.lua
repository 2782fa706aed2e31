-- The globals that users' code sees. It guards against accidents, not against a hostile author:
-- no files, processes, coroutines or bytecode, and no state that would outlive an attempt unseen.

local names = require "skald.names"

local environment = {}

string.dump = nil -- luacheck: ignore 122
getmetatable("").__metatable = false

local SHARED = [[
  _VERSION assert error getmetatable ipairs next pcall rawequal rawget rawlen rawset select tonumber
  tostring type math string table utf8
]]

---In sorted order. Lua's own differs between processes, and a retry must send the same bytes.
---@param map table
local function sorted_pairs(map)
  if type(map) ~= "table" then error(("pairs needs a table, not %s"):format(type(map)), 2) end
  local class = debug.getmetatable(map)
  if class and class.__pairs then return pairs(map) end
  if class and class.__materialize then class.__materialize(map) end
  local keys, i = names.sorted(map), 0
  return function()
    repeat
      i = i + 1
    until keys[i] == nil or rawget(map, keys[i]) ~= nil
    return keys[i], rawget(map, keys[i])
  end
end

-- Finalizers run with the CPU limit off, and __concat can crash Lua 5.4.4.
---@param object table
---@param class table?
---@return table
local function checked_setmetatable(object, class)
  for _, name in ipairs { "__gc", "__concat" } do
    if type(class) == "table" and rawget(class, name) ~= nil then
      error(name .. " is not available to scripts", 2)
    end
  end
  return setmetatable(object, class)
end

---@param handler function
---@param succeeded boolean
---@param ... any
local function handle(handler, succeeded, ...)
  if succeeded then return true, ... end
  return false, (select(2, pcall(handler, (...))))
end

-- Lua may run a real message handler with the CPU limit off, so this one runs after the unwinding.
---@param fn function
---@param handler function
---@param ... any
local function late_xpcall(fn, handler, ...) return handle(handler, pcall(fn, ...)) end

---@param extras table<string, any> further globals
---@return table # what is allowed, for use as an `__index`
function environment.allowed(extras)
  local allowed = {
    os = { clock = os.clock, date = os.date, difftime = os.difftime, time = os.time },
    pairs = sorted_pairs,
    setmetatable = checked_setmetatable,
    xpcall = late_xpcall,
  }
  for name in SHARED:gmatch "%S+" do
    allowed[name] = _G[name]
  end
  for name, value in pairs(extras) do
    allowed[name] = value
  end
  return allowed
end

---An environment that takes no new globals.
---@param extras table<string, any>
---@return table
function environment.new(extras)
  local allowed = environment.allowed(extras)
  allowed._G = setmetatable({}, {
    __index = allowed,
    __newindex = function(_, name)
      error(("cannot set the global '%s'; declare it with `local`"):format(name), 2)
    end,
    __metatable = false,
  })
  function allowed.load(chunk, name, _, globals)
    return load(chunk, name, "t", globals or allowed._G)
  end
  return allowed._G
end

return environment

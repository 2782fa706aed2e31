-- The globals that users' code sees. It guards against accidents, not against a hostile author:
-- no files, processes, coroutines or bytecode, and no state that would outlive an attempt unseen.

local names = require "skald.names"

local environment = {}

environment.dump = string.dump -- for the stdlib alone
string.dump = nil -- luacheck: ignore 122
getmetatable("").__metatable = false

-- With no comparator in Lua, the CPU limit would have no instruction to stop at.
local sort = table.sort
local function less(a, b) return a < b end
function table.sort(list, comparator) return sort(list, comparator or less) end -- luacheck: ignore 122

-- Portable code tests for these, so they read as nil even while a script loads.
local ABSENT =
  " collectgarbage coroutine debug dofile io jit loadfile loadstring package unpack warn "

---@param name any
---@return boolean
function environment.is_absent(name)
  return ABSENT:find(" " .. tostring(name) .. " ", 1, true) ~= nil
end

local SHARED = [[
  _VERSION assert error ipairs pcall rawequal select tonumber tostring type math string table utf8
]]

-- These would see through a table that fills itself in on demand.
local RAW = "getmetatable next rawget rawlen rawset"

---In sorted order. Lua's own differs between processes, and a retry must send the same bytes.
---@param map table
local function sorted_pairs(map)
  if type(map) ~= "table" then error(("pairs needs a table, not %s"):format(type(map)), 2) end
  local class = debug.getmetatable(names.filled(map))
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

-- Finalizers run with the CPU limit off.
---@param object table
---@param class table?
---@return table
local function checked_setmetatable(object, class)
  if type(class) == "table" and rawget(class, "__gc") ~= nil then
    error("__gc is not available to scripts", 2)
  end
  return setmetatable(names.filled(object), class)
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

---The engine's clock, in milliseconds. An entry may replace it, since time can be virtual.
environment.now = require("skald.text").now

---@param fields table?
---@return integer
local function time(fields) return fields and os.time(fields) or environment.now() // 1000 end

---@param format string?
---@param when integer?
---@return string|table
local function date(format, when) return os.date(format, when or time()) end

---@param extras table<string, any> further globals
---@return table # what is allowed, for use as an `__index`
function environment.allowed(extras)
  local allowed = {
    os = { clock = os.clock, date = date, difftime = os.difftime, time = time },
    pairs = sorted_pairs,
    setmetatable = checked_setmetatable,
    xpcall = late_xpcall,
  }
  for name in SHARED:gmatch "%S+" do
    allowed[name] = _G[name]
  end
  for name in RAW:gmatch "%S+" do
    local raw = _G[name]
    allowed[name] = function(value, ...) return raw(names.filled(value), ...) end
  end
  for name, value in pairs(extras) do
    allowed[name] = value
  end
  return allowed
end

---An environment that takes no new globals.
---@param extras table<string, any>
---@return table environment
---@return fun() relax until it is called, reading an undefined global is an error
function environment.new(extras)
  -- In a declaration, `compensate = refnud` would otherwise quietly mean "no compensator".
  local allowed = setmetatable(environment.allowed(extras), {
    __index = function(_, name)
      if environment.is_absent(name) then return nil end
      error(("'%s' is not defined"):format(name), 2)
    end,
  })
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
  return allowed._G, function() setmetatable(allowed, nil) end
end

return environment

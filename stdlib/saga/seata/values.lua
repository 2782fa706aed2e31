-- What Spring's expression language does with values, where those are JSON. Null is nil here.

local saga = require "saga"

local values = {}

local null, type_of = saga.null, saga.json.type

---@class seata.Fault an expression cannot be evaluated
---@field fault string

---@param format string
---@param ... any
function values.fail(format, ...) error { fault = format:format(...) } end

local WORDS = {
  ["nil"] = "null",
  array = "a list",
  object = "a map",
  string = "a string",
  boolean = "a boolean",
}

---@param value any
---@return string
local function describe(value) return WORDS[type_of(value)] or "a number" end

---@param value any
---@return any
function values.present(value)
  if value ~= null then return value end
end

---@param container any
---@param name string
---@return any
function values.member(container, name)
  if type(container) ~= "table" or container[1] ~= nil then
    if name == "length" and type(container) == "table" then return #container end
    values.fail("cannot read '%s' of %s", name, describe(container))
  end
  local value = container[name]
  if value ~= null then return value end
end

---@param container any
---@param key any
---@return any
function values.item(container, key)
  local kind = type_of(container)
  if kind == "object" then return values.member(container, tostring(key)) end
  if kind ~= "array" then values.fail("cannot index %s", describe(container)) end
  local index = math.tointeger(tonumber(key or ""))
    or values.fail("a list's index is %s", describe(key))
  if index < 0 or index >= #container then
    values.fail("index %d is outside a list of %d", index, #container)
  end
  return values.present(container[index + 1])
end

---@param value any
---@return boolean
function values.truth(value)
  if value == true or value == "true" then return true end
  if value == false or value == "false" then return false end
  return values.fail("%s is not true or false", describe(value))
end

---@param value any
---@return string
function values.text(value) return type(value) == "string" and value or saga.json.encode(value) end

---Numbers that Lua cannot hold are ordered by their nearest, but never computed with.
---@param value any
---@return number?
local function nearest(value)
  return type(value) == "number" and value
    or type_of(value) == "exact" and tonumber(tostring(value))
    or nil
end

---@param a any
---@param b any
---@return boolean
function values.equal(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b end
  return saga.json.encode(a) == saga.json.encode(b)
end

---Null comes before everything.
---@param a any
---@param b any
---@return integer
function values.compare(a, b)
  if a == nil or b == nil then return (a ~= nil and 1 or 0) - (b ~= nil and 1 or 0) end
  local left, right = nearest(a) or a, nearest(b) or b
  if type(left) ~= type(right) or type(left) ~= "number" and type(left) ~= "string" then
    values.fail("cannot compare %s with %s", describe(a), describe(b))
  end
  return left < right and -1 or left > right and 1 or 0
end

---@param value any
---@return number
function values.number(value)
  if type(value) == "number" then return value end
  return values.fail(
    "cannot compute with %s",
    type_of(value) == "exact" and tostring(value) .. " exactly" or describe(value)
  )
end

---@param number number
---@return number
local function finite(number)
  return math.abs(number) < math.huge and number or values.fail "the number is too large"
end

---@param a any
---@param b any
---@return number, number
local function divisible(a, b)
  if values.number(b) == 0 then values.fail "division by zero" end
  return values.number(a), b
end

---@param a any
---@param b any
---@return number
local function divide(a, b)
  a, b = divisible(a, b)
  if math.type(a) == "float" or math.type(b) == "float" then return finite(a / b) end
  return (a - math.fmod(a, b)) // b
end

---@param a any
---@param b any
---@return any
local function add(a, b)
  if type(a) == "string" or type(b) == "string" then return values.text(a) .. values.text(b) end
  return finite(values.number(a) + values.number(b))
end

---@type table<string, fun(a: any, b: any): any>
values.OPERATORS = {
  ["=="] = values.equal,
  ["!="] = function(a, b) return a ~= b and (b == nil or not values.equal(a, b)) end,
  ["<"] = function(a, b) return values.compare(a, b) < 0 end,
  ["<="] = function(a, b) return values.compare(a, b) <= 0 end,
  [">"] = function(a, b) return values.compare(a, b) > 0 end,
  [">="] = function(a, b) return values.compare(a, b) >= 0 end,
  ["+"] = add,
  ["-"] = function(a, b) return finite(values.number(a) - values.number(b)) end,
  ["*"] = function(a, b) return finite(values.number(a) * values.number(b)) end,
  ["/"] = divide,
  ["%"] = function(a, b) return math.fmod(divisible(a, b)) end,
}

-- Methods

---@param value any
---@return string
local function string_of(value)
  return type(value) == "string" and value or values.fail("%s is not a string", describe(value))
end

---@param value any
---@return integer
local function size(value)
  if type(value) == "string" then return utf8.len(value) end
  if type(value) ~= "table" then values.fail("%s has no size", describe(value)) end
  local count = 0
  for _ in pairs(values.whole(value)) do
    count = count + 1
  end
  return count
end

---@param container any
---@param wanted any
---@return boolean
local function contains(container, wanted)
  if type_of(container) ~= "array" then
    return string_of(container):find(string_of(wanted), 1, true) ~= nil
  end
  for _, item in ipairs(container) do
    if values.equal(values.present(item), wanted) then return true end
  end
  return false
end

---@param value any
---@return integer
local function truncated(value)
  return math.tointeger((math.modf(values.number(value)))) or values.fail "the number is too large"
end

---Each gets what it is called on, and its argument.
---@type table<string, fun(value: any, argument: any): any>
values.METHODS = {
  size = size,
  length = size,
  isEmpty = function(value) return size(value) == 0 end,
  get = values.item,
  contains = contains,
  containsKey = function(map, key) return values.item(map, key) ~= nil or map[key] == null end,
  equals = values.equal,
  compareTo = values.compare,
  toString = values.text,
  intValue = truncated,
  longValue = truncated,
  doubleValue = function(value) return values.number(value) + 0.0 end,
  booleanValue = values.truth,
  equalsIgnoreCase = function(a, b)
    return b ~= nil and string_of(a):lower() == string_of(b):lower()
  end,
  startsWith = function(a, b) return string_of(a):sub(1, #string_of(b)) == b end,
  endsWith = function(a, b) return string_of(b) == "" or string_of(a):sub(-#b) == b end,
  toUpperCase = function(value) return string_of(value):upper() end,
  toLowerCase = function(value) return string_of(value):lower() end,
  trim = function(value) return string_of(value):match "^%s*(.*%S)" or "" end,
}

-- Contexts

local OVERLAY = {}

---A view of the variables with a few more in front, which costs nothing for those behind.
---@param variables table
---@param own table
---@return table
function values.overlay(variables, own)
  return setmetatable(own, { __index = variables, [OVERLAY] = true })
end

---@param value any
---@return any # the same, or a plain copy if it is an overlay
function values.whole(value)
  local class = getmetatable(value)
  if not (class and rawget(class, OVERLAY)) then return value end
  return values.copy(value, values.copy(class.__index))
end

---@param map table
---@param into table?
---@return table # with no nulls
function values.copy(map, into)
  into = into or {}
  for name, value in next, map do
    if value ~= null then into[name] = value end
  end
  return into
end

return values

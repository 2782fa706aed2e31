-- Reads a compiled function, so that Lua's own compiler says which names are globals. The format is
-- that of Lua 5.4's ldump.c and lopcodes.h.

local environment = require "skald.sandbox.environment"

local bytecode = {}

bytecode.OPS = { GETTABUP = 11, GETFIELD = 14, SETTABUP = 15, TEST = 66, CALL = 68 }

local HEADER_BYTES, ABSOLUTE_LINE = 32, -128
local NUMBER_TAGS, STRING_TAGS = { [3] = true, [19] = true }, { [4] = true, [20] = true }

---@class Instruction
---@field op integer
---@field a integer
---@field b integer
---@field c integer
---@field line integer

---@class Prototype
---@field parameters integer
---@field code Instruction[]
---@field strings table<integer, string> constants, from 0
---@field upvalues table<integer, string> names, from 0
---@field inner Prototype[]

---@class Reader
---@field bytes string
---@field at integer
local Reader = {}
Reader.__index = Reader

---@param format string
---@return integer
function Reader:take(format)
  local value
  value, self.at = string.unpack(format, self.bytes, self.at)
  return value
end

---@return integer
function Reader:size()
  local size, byte = 0, 0
  while byte < 0x80 do
    byte = self:take "B"
    size = size << 7 | byte & 0x7f
  end
  return size
end

---@return string
function Reader:string() return self:take("c" .. math.max(self:size() - 1, 0)) end

---@param read fun(index: integer): any
---@return table<integer, any> # from 0
---@return integer count
function Reader:list(read)
  local list, count = {}, self:size()
  for index = 0, count - 1 do
    list[index] = read(index)
  end
  return list, count
end

---@return string?
function Reader:constant()
  local tag = self:take "B"
  if NUMBER_TAGS[tag] then self:take "j" end
  return STRING_TAGS[tag] and self:string() or nil
end

---@param code Instruction[]
---@param line integer where the function begins
function Reader:lines(code, line)
  local steps, absolute = self:list(function() return self:take "b" end), {}
  self:list(function()
    local position = self:size()
    absolute[position] = self:size()
  end)
  for position, instruction in ipairs(code) do
    line = steps[position - 1] == ABSOLUTE_LINE and absolute[position - 1]
      or line + steps[position - 1]
    instruction.line = line
  end
end

---@return Prototype
function Reader:prototype()
  local prototype = { code = {}, inner = {} }
  local _, first_line = self:string(), self:size()
  self:size()
  prototype.parameters = self:take "Bxx"
  self:list(function(index)
    local word = self:take "I4"
    prototype.code[index + 1] =
      { op = word & 0x7f, a = word >> 7 & 0xff, b = word >> 16 & 0xff, c = word >> 24 }
  end)
  prototype.strings = self:list(function() return self:constant() end)
  self:list(function() return self:take "c3" end)
  self:list(function(index) prototype.inner[index + 1] = self:prototype() end)
  self:lines(prototype.code, first_line)
  self:list(function() return self:string(), self:size(), self:size() end)
  prototype.upvalues = self:list(function() return self:string() end)
  return prototype
end

---@param fn function
---@return Prototype
function bytecode.read(fn)
  return setmetatable({ bytes = environment.dump(fn), at = HEADER_BYTES + 1 }, Reader):prototype()
end

return bytecode

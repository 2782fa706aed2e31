-- A saga's `input`: compiles its declared shape to a function that says what is wrong with a value.

local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"

local schema = {}

---Returns nothing for a good value, else the problem and the path to it from this value.
---@alias saga.Check fun(value: any): string?, string?

---@type table<string, table<string, boolean>> what each type takes, by the names of json.type
local TYPES = {
  string = { string = true },
  integer = { integer = true },
  number = { integer = true, number = true, exact = true },
  boolean = { boolean = true },
  object = { object = true },
  array = { array = true },
  table = { object = true, array = true },
  any = setmetatable({}, { __index = function() return true end }),
}

---@param name string
---@return string
local function with_article(name) return (name:find "^[aeiou]" and "an " or "a ") .. name end

---@param wanted string
---@param value any
---@return string problem
---@return string path
local function mismatch(wanted, value)
  local kind = json.type(value)
  local found = kind == "exact" and "a number with more digits than one can hold"
    or (kind == "object" or kind == "array" or kind == "string") and with_article(kind)
    or json.encode(value)
  return ("must be %s, not %s"):format(with_article(wanted), found), ""
end

---@param name string
---@param site Site
---@return saga.Check
local function compile_type(name, site)
  local takes = TYPES[name]
  if not takes then
    options.refuse(site, "has the unknown type '%s'%s", name, names.hint(name, TYPES))
  end
  return function(value)
    if not takes[json.type(value)] then return mismatch(name, value) end
  end
end

---@param check_item saga.Check
---@return saga.Check
local function list_check(check_item)
  return function(value)
    if json.type(value) ~= "array" then return mismatch("array", value) end
    for i, item in ipairs(value) do
      local problem, path = check_item(item)
      if problem then return problem, ("[%d]%s"):format(i, path) end
    end
  end
end

---@param fields table<string, { check: saga.Check, optional: boolean }>
---@return saga.Check
local function record_check(fields)
  local order = names.sorted(fields)
  return function(value)
    if json.type(value) ~= "object" then return mismatch("object", value) end
    for name in next, value do
      if not fields[name] then
        return "is not a known field" .. names.hint(name, fields), "." .. name:sub(1, 100)
      end
    end
    for _, name in ipairs(order) do
      local field, member = fields[name], value[name]
      if member == nil and not field.optional then return "is missing", "." .. name end
      if member ~= nil and not (field.optional and member == json.null) then
        local problem, path = field.check(member)
        if problem then return problem, "." .. name .. path end
      end
    end
  end
end

---@param shape any
---@param site Site
---@return saga.Check
function schema.compile(shape, site)
  if type(shape) == "string" then return compile_type(shape, site) end
  if type(shape) == "function" then
    return function(value)
      local problem = shape(value)
      if problem then return tostring(problem), "" end
    end
  end
  if type(shape) ~= "table" then
    options.expected(site, "a type's name, a list, a record or a function", shape)
  end
  if shape[1] ~= nil then
    if #names.sorted(shape) > 1 then
      options.refuse(site, "must list exactly one shape, its items'")
    end
    return list_check(schema.compile(shape[1], site))
  end
  local fields = {}
  options.map_of(function(member, member_site)
    local name, optional = member_site.key:match "^(.-)(%??)$"
    if type(member) == "string" and member:sub(-1) == "?" then
      member, optional = member:sub(1, -2), "?"
    end
    fields[name] = { check = schema.compile(member, member_site), optional = optional == "?" }
  end)(shape, site)
  return record_check(fields)
end

return schema

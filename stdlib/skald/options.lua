-- Checks tables of options that users write, and raises errors with the file, the line and the
-- nearest valid name. A checker takes a value and where it stands, and returns what to use.

local json = require "skald.json"
local names = require "skald.names"
local source = require "skald.source"
local text = require "skald.text"

local options = {}

local SHOWN_BYTES = 128

---@class Site
---@field label string such as "step 'charge'"
---@field place Place?
---@field key any the option in question, if any
---@field parent Site?

---@alias Checker fun(value: any, site: Site): any

---@param site Site
---@return Place?
local function place_of(site)
  return site.parent and source.find_key(place_of(site.parent), site.key) or site.place
end

---@param site Site
---@return string
local function label_of(site)
  if not site.parent then return site.label end
  local separator = site.parent.parent and "." or site.parent.label == "" and "" or ": "
  return label_of(site.parent) .. separator .. tostring(site.key)
end

---@param site Site
---@param key any
---@return Site
function options.inside(site, key) return { parent = site, key = key } end

---@param site Site
---@param format string continues the sentence that the site's name begins
---@param ... any
function options.refuse(site, format, ...)
  error(source.at(place_of(site), label_of(site) .. " " .. format:format(...)), 0)
end

---@param value any
---@return string
function options.show(value)
  if type(value) == "string" then
    return ("'%s'"):format(
      #value > SHOWN_BYTES and text.mend(value:sub(1, SHOWN_BYTES)) .. "..." or value
    )
  end
  local has_address = type(value) == "table" or type(value) == "function"
  return has_address and "a " .. type(value) or tostring(value)
end

---@param site Site
---@param wanted string
---@param value any
function options.expected(site, wanted, value)
  options.refuse(site, "must be %s, not %s", wanted, options.show(value))
end

---@param kind string
---@return Checker
local function of_type(kind)
  return function(value, site)
    if type(value) ~= kind then options.expected(site, "a " .. kind, value) end
    return value
  end
end

---@type Checker
function options.any(value) return value end

options.fn = of_type "function"
options.string = of_type "string"
options.boolean = of_type "boolean"
options.table = of_type "table"

---@param low integer
---@param high integer
---@return Checker
function options.integer(low, high)
  return function(value, site)
    local number = type(value) == "number" and math.tointeger(value)
    if not number or number < low or number > high then
      options.expected(site, ("a whole number from %d to %d"):format(low, high), value)
    end
    return number
  end
end

options.IDENTIFIER_RULE = "a whole number, or 1 to 255 bytes of UTF-8 with no control characters"

---Others' ids are often numbers.
---@param value any
---@return string? # nil unless it follows IDENTIFIER_RULE
function options.as_identifier(value)
  local kind = json.type(value)
  local words = (kind == "string" or kind == "integer" or kind == "exact") and tostring(value) or ""
  return #words <= 255 and words:find "^%C+$" and utf8.len(words) and words or nil
end

---@param valid table<string, any>
---@return Checker
function options.one_of(valid)
  return function(value, site)
    if not valid[value] then
      options.refuse(site, "cannot be %s%s", options.show(value), names.hint(value, valid))
    end
    return value
  end
end

---In milliseconds.
---@type Checker
function options.duration(value, site)
  local written = type(value) == "number" and ("%.3f"):format(value)
    or type(value) == "string" and value:find "%a$" and value
  return written and text.duration(written)
    or options.expected(
      site,
      'a duration such as "250ms", "30s", "5m", "2h", "7d" or a number of seconds, up to 100 years',
      value
    )
end

---@type Checker
function options.timeout(value, site)
  local milliseconds = options.duration(value, site)
  if milliseconds == 0 then options.refuse(site, "must be longer than 0") end
  return milliseconds
end

---@param check Checker
---@return Checker
function options.list_of(check)
  return function(value, site)
    local checked = {}
    for i, key in ipairs(names.sorted(options.table(value, site))) do
      if key ~= i then options.refuse(site, "must be a list, with no names or gaps") end
      checked[i] = check(value[i], options.inside(site, i))
    end
    return checked
  end
end

---@param check Checker
---@return Checker
function options.map_of(check)
  return function(value, site)
    local checked = {}
    for _, key in ipairs(names.sorted(options.table(value, site))) do
      if type(key) ~= "string" then options.refuse(site, "must have a name for each entry") end
      checked[key] = check(value[key], options.inside(site, key))
    end
    return checked
  end
end

---@param fields table<string, Checker>
---@param take_other? fun(key: any, value: any): boolean may claim an entry that is not a field
---@return Checker
function options.record(fields, take_other)
  return function(value, site)
    local checked = {}
    for _, key in ipairs(names.sorted(options.table(value, site))) do
      if fields[key] then
        checked[key] = fields[key](value[key], options.inside(site, key))
      elseif not (take_other and take_other(key, value[key])) then
        local label, place = label_of(site), source.find_key(place_of(site), key)
        local problem = type(key) == "string"
            and ("unknown option '%s'%s"):format(key, names.hint(key, fields))
          or ("%s needs an option's name before it"):format(options.show(value[key]))
        error(source.at(place, label == "" and problem or label .. ": " .. problem), 0)
      end
    end
    return checked
  end
end

---@param ... table
---@return table # the entries of all; later ones win
function options.merge(...)
  local merged = {}
  for i = 1, select("#", ...) do
    for key, value in pairs(select(i, ...) or {}) do
      merged[key] = value
    end
  end
  return merged
end

---Begins a declaration such as `step "charge"`, at the line that is running.
---@param kind string
---@param name any
---@param forbidden string a character class that the name must stay clear of
---@return Site
function options.declaration(kind, name, forbidden)
  local site = { label = ("the name of a %s"):format(kind), place = source.here() }
  options.string(name, site)
  local bad = name:match(forbidden)
  if bad then options.refuse(site, "cannot contain '%s', as '%s' does", bad, name) end
  if #name == 0 or #name > 128 or not utf8.len(name) or name:find "%c" then
    options.refuse(site, "must be 1 to 128 bytes of UTF-8, with no control characters")
  end
  site.label = ("%s '%s'"):format(kind, name)
  return site
end

return options

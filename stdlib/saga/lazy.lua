-- Tables that fill themselves in as they are read. Without them, a loop whose rounds each read one
-- entry of a long list would cost the square of its length, and every step would decode its input.
--
-- Such a table is empty until something needs all of it: a write, `pairs`, JSON. `__fill` then makes
-- it an ordinary one.

local json = require "skald.json"

local lazy = {}

local FEW = 32 -- entries, which are cheaper to copy than to put off
local CACHE_BYTES, CACHE_ENTRIES = 8 << 20, 256

---@class lazy.Source
---@field length integer
---@field keys table? one with the same keys; else they are 1 to `length`
---@field fetch fun(key: any): any

---@param source lazy.Source
---@return table
local function on_demand(source)
  local fetched, class = {}, {}
  function class.__index(_, key)
    if key ~= nil and fetched[key] == nil then fetched[key] = source.fetch(key) end
    return fetched[key]
  end
  function class.__len() return source.length end
  function class.__fill(self)
    for index = 1, source.length do
      rawset(self, index, self[index])
    end
    for key in next, source.keys or {} do
      rawset(self, key, self[key])
    end
    setmetatable(self, nil)
    if source.length > 0 then json.array(self) end
  end
  function class.__newindex(self, key, value)
    class.__fill(self)
    self[key] = value
  end
  class.__materialize = class.__fill
  return setmetatable({}, class)
end

---@param length integer
---@param fetch fun(index: integer): any
---@return any[]
function lazy.list(length, fetch)
  if length == 0 then return json.array() end
  return on_demand {
    length = length,
    fetch = function(key)
      local index = type(key) == "number" and math.tointeger(key)
      if index and index >= 1 and index <= length then return fetch(index) end
    end,
  }
end

---@param stored string
---@return any
function lazy.decode_now(stored)
  local value, problem = json.decode(stored)
  if problem then
    error("what was stored cannot be read under the present limits: " .. problem, 0)
  end
  return value
end

-- A record that is still the JSON at its key `false`. A step that only reads plain members of it, or
-- passes it on whole, neither builds it nor encodes it again.
local Unread = { __unread = true }

---@param self table
function Unread.__fill(self)
  local members = lazy.decode_now(rawget(self, false))
  setmetatable(self, nil)[false] = nil
  for key, value in next, members do
    self[key] = value
  end
end

---@param self table
---@param key any
---@return any
function Unread.__index(self, key)
  local succeeded, member = json.peek(rawget(self, false), key)
  if succeeded then return member end
  Unread.__fill(self)
  return self[key]
end

---@param self table
---@param key any
---@param value any
function Unread.__newindex(self, key, value)
  Unread.__fill(self)
  self[key] = value
end

Unread.__materialize = Unread.__fill

---@param stored string an object, as `json.encode` writes it
---@return table
function lazy.record(stored) return setmetatable({ [false] = stored }, Unread) end

---A copy that its reader may change.
---@param shared any
---@return any
local function copy(shared)
  if type(shared) ~= "table" then return shared end
  local count = 0
  for _ in next, shared do
    count = count + 1
    if count > FEW then
      local function fetch(key) return copy(shared[key]) end
      return on_demand { length = #shared, keys = #shared == 0 and shared or nil, fetch = fetch }
    end
  end
  local own = {}
  for key, value in next, shared do
    own[key] = copy(value)
  end
  return setmetatable(own, getmetatable(shared))
end

---@type table<string, any>
local cache = {}
local cached_bytes, cached_entries = 0, 0

---For when names start to be used again, as they do in a new engine.
function lazy.forget_all()
  cache, cached_bytes, cached_entries = {}, 0, 0
end

---Decodes JSON only if it has not lately been decoded under this name.
---@param name string which no other text has
---@param read fun(): string
---@return any
function lazy.decode(name, read)
  if cache[name] == nil then
    local text = read()
    if cached_bytes > CACHE_BYTES or cached_entries == CACHE_ENTRIES then lazy.forget_all() end
    cache[name] = lazy.decode_now(text)
    cached_bytes, cached_entries = cached_bytes + #text, cached_entries + 1
  end
  return copy(cache[name])
end

return lazy

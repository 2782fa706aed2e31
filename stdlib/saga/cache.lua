-- What a service's `prepare` keeps between calls, such as a token. It is in memory alone, one for each
-- version of a saga, and its values count as secrets.

local environment = require "skald.sandbox.environment"
local options = require "skald.options"
local secrets = require "skald.secrets"

local cache = {}

local MOST_ENTRIES = 10000

---@class saga.Cache
---@field package entries table<string, { value: any, expires_at: integer, noted: string[] }>
---@field package count integer
local Cache = {}
Cache.__index = Cache

---@type table<string, saga.Cache> by service
local caches = {}

---@param service string
---@return saga.Cache
function cache.of(service)
  caches[service] = caches[service] or setmetatable({ entries = {}, count = 0 }, Cache)
  return caches[service]
end

function cache.clear_all() caches = {} end

---@param self saga.Cache
---@param name any
---@return table?
local function find(self, name)
  if getmetatable(self) ~= Cache then error("call it with a colon, as in cache:get(...)", 0) end
  return self.entries[options.string(name, { label = "a name in the cache" })]
end

---@param self saga.Cache
---@param name string
local function drop(self, name)
  secrets.forget(self.entries[name].noted)
  self.entries[name], self.count = nil, self.count - 1
end

---@param name string
---@return any # nil once it has expired
function Cache:get(name)
  local entry = find(self, name)
  if entry and environment.now() < entry.expires_at then return entry.value end
end

---@param name string
---@param value any nil removes it
---@param duration string|number|nil
function Cache:set(name, value, duration)
  if find(self, name) then drop(self, name) end
  if value == nil then return end
  local life = options.duration(duration, { label = "how long the cache keeps it" })
  for each in pairs(self.count == MOST_ENTRIES and self.entries or {}) do
    drop(self, each)
  end
  self.entries[name], self.count =
    { value = value, expires_at = environment.now() + life, noted = secrets.note(value) },
    self.count + 1
end

return cache

-- The secrets that `prepare` and hooks are given. Whatever has been handed out in this Lua state is
-- known here, so that it can be kept out of the journal and the log.

local json = require "skald.json"
local names = require "skald.names"
local url = require "skald.url"

local secrets = {}

local MAX_DEPTH = 4
local SHORTEST = 6 -- blanking anything shorter out of a text would garble it
local CREDENTIAL_WORDS = { "auth", "api.?key", "cookie", "password", "secret", "token" }

---@class Profile
---@field url string the service's base
---@field path string of that
---@field secrets table<string, string>

---@type string?, table<string, Profile>
local latest_text, latest = nil, {}

---@type table<string, integer> how often each has been noted, and not forgotten
local known = {}

---@param value any
---@return boolean
function secrets.can_be_blanked(value) return type(value) == "string" and #value >= SHORTEST end

---Whether what a header or secret of this name holds can never be ordinary data.
---@param name string
---@return boolean
function secrets.is_credential(name)
  for _, word in ipairs(CREDENTIAL_WORDS) do
    if name:lower():find(word) then return true end
  end
  return false
end

---As it is, and as a URL, a form or JSON would have it.
---@param value string
---@return string[]
function secrets.spellings(value)
  local escaped, quoted =
    url.escape(value), utf8.len(value) and json.encode(value):sub(2, -2) or value
  local unique = { [value] = true, [escaped] = true, [quoted] = true }
  unique[escaped:gsub("%%20", "+")], unique[quoted:gsub("/", "\\/")] = true, true
  return names.sorted(unique)
end

---@param value any a text, or a table with texts in it
---@param depth integer
---@param found string[]
---@return string[] found
local function list_spellings(value, depth, found)
  for _, spelling in ipairs(secrets.can_be_blanked(value) and secrets.spellings(value) or {}) do
    found[#found + 1] = spelling
  end
  for _, member in next, type(value) == "table" and depth < MAX_DEPTH and names.filled(value) or {} do
    list_spellings(member, depth + 1, found)
  end
  return found
end

---@param value any
---@return string[] noted
function secrets.note(value)
  local noted = list_spellings(value, 0, {})
  for _, spelling in ipairs(noted) do
    known[spelling] = (known[spelling] or 0) + 1
  end
  return noted
end

---What has been noted elsewhere too stays known.
---@param noted string[] as `note` gave it
function secrets.forget(noted)
  for _, spelling in ipairs(noted) do
    known[spelling] = known[spelling] > 1 and known[spelling] - 1 or nil
  end
end

---The longest first: with one that is a part of it blanked, it would not be found.
---@param text string
---@param values table<string, any>? by default, all that are known
---@return string
function secrets.conceal(text, values)
  local found = {}
  for value in pairs(values or known) do
    found[#found + 1] = text:find(value, 1, true) and value or nil
  end
  table.sort(found, function(a, b) return #a > #b or #a == #b and a < b end)
  for _, value in ipairs(found) do
    text = text:gsub(value:gsub("%W", "%%%0"), ("*"):rep(#value))
  end
  return text
end

---@param service string
---@param given table
---@return Profile
local function new_profile(service, given)
  local values, address = given.secrets or {}, given.url or "http://unset.invalid"
  secrets.note(values)
  local function read(_, name)
    local problem = "service '%s' has no secret '%s' in its settings%s"
    return values[name] or error(problem:format(service, name, names.hint(name, values)), 2)
  end
  local function refuse() error("a service's secrets cannot be changed", 2) end
  return {
    url = address,
    path = address:match "^%a+://[^/]*(.*)",
    secrets = setmetatable({}, { __index = read, __newindex = refuse }),
  }
end

---@param profiles string? JSON, from the engine's settings
---@param service string
---@return Profile
function secrets.profile(profiles, service)
  if profiles ~= latest_text then
    latest_text, latest = profiles, {}
  end
  latest[service] = latest[service]
    or new_profile(service, (json.decode(profiles or "") or {})[service] or {})
  return latest[service]
end

return secrets

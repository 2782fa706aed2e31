-- Percent-encoding, queries and header blocks, for both ends of a call.

local names = require "skald.names"

local url = {}

---@param character string
---@return string
local function percent(character) return ("%%%02X"):format(character:byte()) end

---@param text string
---@param unsafe string? a character class; by default all but the unreserved characters
---@return string
function url.escape(text, unsafe) return (text:gsub(unsafe or "[^%w._~-]", percent)) end

---@param text string
---@return string
function url.unescape(text)
  return (text:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

---Sorted by name. A list repeats its name.
---@param fields table<string, string|string[]>
---@return string
function url.build_query(fields)
  local parts = {}
  for _, name in ipairs(names.sorted(fields)) do
    local values = fields[name]
    for _, value in ipairs(type(values) == "table" and values or { values }) do
      parts[#parts + 1] = url.escape(name) .. "=" .. url.escape(value)
    end
  end
  return table.concat(parts, "&")
end

---The last value of each name.
---@param query string
---@return table<string, string>
function url.parse_query(query)
  local fields = {}
  for name, value in query:gsub("+", " "):gmatch "([^&=]+)=?([^&]*)" do
    fields[url.unescape(name)] = url.unescape(value)
  end
  return fields
end

local CASELESS = {
  __index = function(headers, name) return rawget(headers, tostring(name):lower()) end,
  __newindex = function(headers, name, value) rawset(headers, tostring(name):lower(), value) end,
}

---@param headers table<string, string>
---@return table<string, string> # a copy by lower-case name, in which any case finds or sets one
function url.caseless(headers)
  local copy = {}
  for name, value in pairs(headers) do
    copy[name:lower()] = value
  end
  return setmetatable(copy, CASELESS)
end

---By lower-case name, though any case finds one. Repeats are joined with commas.
---@param block string
---@return table<string, string>
function url.parse_headers(block)
  local headers = {}
  for name, value in block:gmatch "%f[^\n\0]([^%s:]+):[ \t]*([^\r\n]*)" do
    name = name:lower()
    headers[name] = headers[name] and headers[name] .. ", " .. value or value
  end
  return setmetatable(headers, CASELESS)
end

---@param name string
---@param value string
---@return string? # the header as the transport takes it; nil if HTTP cannot carry it
function url.header_entry(name, value)
  if not name:find "^[%w!#$%%&'*+.^_`|~-]+$" or not value:find "^[ -~\t\128-\255]*$" then
    return nil
  end
  return value:find "%S" and ("%s: %s\0"):format(name, value) or name .. ";\0"
end

url.BASE_RULE = "an http:// or https:// URL with no query or fragment"

---@param given string
---@return string? # nil unless it follows BASE_RULE
function url.base(given)
  if not given:lower():find "^https?://[^/]" or given:find "[?#%s%c]" then return nil end
  return given
end

---@param address string as in "127.0.0.1:7242", "[::1]:7242" or only a port, which is on loopback
---@return string? host
---@return string? port
function url.split_address(address)
  local host, port = address:match "^%[?(.-)%]?:?(%d+)$"
  if not host or tonumber(port) > 65535 or not (host == "" or address:find ":%d+$") then
    return nil
  end
  return host ~= "" and host or "127.0.0.1", port
end

---As an Idempotency-Key header has it.
---@param key string?
---@return string?
function url.quoted_key(key)
  return key and '"' .. (key:match '^[^"\\]*$' or key:gsub('["\\]', "\\%0")) .. '"'
end

---@param address string a URL
---@return boolean
function url.is_loopback(address)
  local host = address:match "^%a+://([^/?#]*)":gsub("^.*@", ""):gsub(":%d*$", ""):lower()
  local b, c, d = host:match "^127%.(%d%d?%d?)%.(%d%d?%d?)%.(%d%d?%d?)$"
  return host == "localhost" or host == "[::1]" or b ~= nil and math.max(b + 0, c + 0, d + 0) < 256
end

return url

-- The sandbox entry that reads skald.conf: Lua assignments, checked and returned as JSON.

local environment = require "skald.sandbox.environment"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local source = require "skald.source"
local url = require "skald.url"

local entry = {}

local SHORTEST_SECRET = 6 -- blanking anything shorter out of replies would garble them

local secrets, credentials = json.array(), json.array() -- see bindings/http/services.h

---@param list string[]
---@param value string?
local function note(list, value)
  if value and #value >= SHORTEST_SECRET then list[#list + 1] = value end
end

---@type Checker
local function size(value, site)
  local count, unit = tostring(value):match "^(%d+) ?(%a*)$"
  local scale = ({ [""] = 1, KiB = 1 << 10, MiB = 1 << 20, GiB = 1 << 30 })[unit]
  local bytes = scale and tonumber(count) * 1.0 * scale
  if not bytes or bytes < 64 << 10 or bytes > 1 << 30 then
    options.expected(site, 'a size in KiB, MiB or GiB, from "64KiB" to "1GiB"', value)
  end
  return math.tointeger(bytes)
end

---The value may be a secret, so no message shows it.
---@type Checker
local function header(value, site)
  options.string(value, site)
  for _, word in ipairs { "auth", "api.?key", "cookie", "password", "secret", "token" } do
    if site.key:lower():find(word) then note(credentials, value:match "%S+$") end
  end
  return url.header_entry(site.key, value)
    or options.refuse(site, "has a character that HTTP does not allow in a header")
end

---@type Checker
local function base_url(value, site)
  return url.base(options.string(value, site)) or options.refuse(site, "must be %s", url.BASE_RULE)
end

local check_service = options.record {
  url = base_url,
  headers = function(value, site)
    local entries, list = options.map_of(header)(value, site), {}
    for i, name in ipairs(names.sorted(entries)) do
      list[i] = entries[name]
    end
    return table.concat(list)
  end,
  timeout = options.timeout,
  concurrency = options.integer(1, 65536),
  queue = options.integer(0, 10000000),
  breaker = function(value, site)
    if value == false then return { failures = 0 } end
    return options.record { failures = options.integer(2, 1000000), wait = options.timeout }(
      value,
      site
    )
  end,
  tls = options.record { ca = options.string, certificate = options.string, key = options.string },
}

local check_conf = options.record {
  listen = function(value, site)
    return url.split_address(options.string(value, site)) and value
      or options.expected(site, "an address such as 127.0.0.1:7242", value)
  end,
  callback_url = base_url,
  alerts = function(value, site)
    if type(value) == "string" then return { service = value } end
    return options.record { service = options.string, window = options.timeout }(value, site)
  end,
  participants = options.string,
  services = options.map_of(
    function(value, site)
      return type(value) == "string" and { url = base_url(value, site) }
        or check_service(value, site)
    end
  ),
  limits = options.record {
    body = size,
    depth = options.integer(8, 1000),
    cpu = options.timeout,
    memory = size,
    active_runs = options.integer(1, 10000000),
    steps = options.integer(1, 10000000),
    child_depth = options.integer(1, 1000),
  },
}

---@param path string
---@param stand_in string? the value of a variable that is not set; without it, that is an error
---@return string
function entry.read(path, stand_in)
  ---@param name string
  ---@param default string?
  ---@return string
  local function env(name, default)
    local value = os.getenv(name)
    note(secrets, value)
    return value
      or default
      or stand_in
      or error(("the environment variable %s is not set"):format(name), 2)
  end

  local assigned = setmetatable({}, { __index = environment.allowed { env = env } })
  local text, problem = source.read(path)
  if source.compile(path, text or error(problem, 0), assigned)() ~= nil then
    error(path .. ": settings are assigned, as in `services = { ... }`, not returned", 0)
  end
  local conf = check_conf(assigned, { label = "", place = { file = path, line = 1 } })
  conf.secrets, conf.credentials = secrets, credentials
  return json.encode(conf)
end

entry.explain = source.report

return entry

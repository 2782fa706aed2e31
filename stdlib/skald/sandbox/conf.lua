-- The sandbox entry that reads skald.conf: Lua assignments, checked and returned as JSON.

local environment = require "skald.sandbox.environment"
local json = require "skald.json"
local options = require "skald.options"
local service_settings = require "skald.service_settings"
local source = require "skald.source"
local url = require "skald.url"

local entry = {}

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

---@type Checker
local function address(value, site)
  return url.split_address(options.string(value, site)) and value
    or options.expected(site, "an address such as 127.0.0.1:7242", value)
end

---@param check Checker
---@return Checker
local function or_false(check)
  return function(value, site) return value ~= false and check(value, site) end
end

---@type Checker
local function share(value, site)
  return type(value) == "number" and value >= 0 and value < 1 and value
    or options.expected(site, "a share from 0 up to 1, such as 0.01", value)
end

---@type Checker
local function field_name(value, site)
  return options.string(value, site):find "^[%w_\128-\255-]+$" and value
    or options.expected(site, "a field's own name, in letters, digits, '_' and '-'", value)
end

---A bare 90 is likelier to mean days than seconds, and what is removed is gone.
---@type Checker
local function retention(value, site)
  return tostring(value):find "%a$" and options.timeout(value, site)
    or options.expected(site, 'a duration with its unit, such as "90d"', value)
end

---@type Checker
local function lease(value, site)
  local milliseconds = options.timeout(value, site)
  return milliseconds >= 1000 and milliseconds or options.expected(site, "a second or more", value)
end

local check_alerts = options.record {
  service = options.string,
  window = options.timeout,
  slow_run = or_false(options.timeout),
  compensations_failing = or_false(options.record { share = share, window = options.timeout }),
}

local check_conf = options.record {
  listen = address,
  hooks_listen = address,
  callback_url = service_settings.base_url,
  alerts = function(value, site)
    return type(value) == "string" and { service = value } or check_alerts(value, site)
  end,
  participants = options.string,
  log = options.one_of { text = true, json = true },
  redact = options.list_of(field_name),
  retention = retention,
  lease = lease,
  services = options.map_of(service_settings.check),
  limits = options.record {
    body = size,
    depth = options.integer(8, 1000),
    cpu = options.timeout,
    memory = size,
    active_runs = options.integer(1, 10000000),
    active_bytes = size,
    steps = options.integer(1, 10000000),
    child_depth = options.integer(1, 1000),
  },
}

---@param path string
---@param stand_in string? for a variable or file that is missing; without it, that is an error
---@return string
function entry.read(path, stand_in)
  local secrets, files = json.array(), json.array()

  ---@param name string
  ---@param default string?
  ---@return string
  local function env(name, default)
    local value = os.getenv(name)
    secrets[#secrets + 1] = value
    return value
      or default
      or stand_in
      or error(("the environment variable %s is not set"):format(name), 2)
  end

  ---@param name string
  ---@return string
  local function file(name)
    local is_absolute = options.string(name, { label = "the path of a file" }):find "^/"
    files[#files + 1] = is_absolute and name or (path:match "^.*/" or "") .. name
    local content, problem = source.read(files[#files])
    if not content then return stand_in or error(problem, 2) end
    secrets[#secrets + 1] = content:match "^(.*%S)" or error(files[#files] .. " is empty", 2)
    return secrets[#secrets]
  end

  local assigned = setmetatable({}, { __index = environment.allowed { env = env, file = file } })
  local text, problem = source.read(path)
  if source.compile(path, text or error(problem, 0), assigned)() ~= nil then
    error(path .. ": settings are assigned, as in `services = { ... }`, not returned", 0)
  end
  local conf = check_conf(assigned, { label = "", place = { file = path, line = 1 } })
  conf.secrets, conf.files = secrets, files
  return json.encode(conf)
end

entry.explain = source.report

return entry

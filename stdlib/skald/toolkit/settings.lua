-- A command's settings: the defaults, then skald.conf, then its flags.

local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local options = require "skald.options"
local sandbox = require "skald.sandbox"
local system = require "skald.system"
local url = require "skald.url"

local settings = {}

---@type Limits
settings.DEFAULT_LIMITS = {
  body = 4 << 20,
  depth = 100,
  cpu = 1000,
  memory = 256 << 20,
  active_runs = 20000,
  active_bytes = 512 << 20,
  steps = 100000,
  child_depth = 10,
}

local DEFAULT_LEASE_MS = 6000
local DEFAULT_ALERTS = { window = 10000, slow_run = 60000, compensations_failing = {} }
local DEFAULT_FAILING = { share = 0.01, window = 300000 }

---For secrets that are not set where a command only reads scripts. It passes as a header and as a URL.
settings.STAND_IN = "http://unset.invalid"

---@class Settings
---@field limits Limits
---@field folder string? of sagas, hooks and skald.conf
---@field listen string?
---@field hooks_listen string?
---@field participants string? a folder
---@field services table<string, table> from skald.conf
---@field flagged table<string, string> the URLs from --service
---@field callback_url string?
---@field alerts { service: string?, window: integer, slow_run: integer|false, compensations_failing: table|false }
---@field logs_json boolean
---@field redact string[]?
---@field retention integer?
---@field lease integer
---@field secrets string[]
---@field files string[] that skald.conf reads

---@param folder string
---@param path string?
---@return string?
local function relative_to(folder, path)
  return path and (path:find "^/" and path or folder .. "/" .. path)
end

---@param folder string
---@param stand_in string? see skald.sandbox.conf
---@return table? conf
---@return string? problem
function settings.read_conf(folder, stand_in)
  local path = (folder .. "/skald.conf"):gsub("^%./", "")
  if not system.file_kind(path) then return { folder = folder } end
  local reader <close> = sandbox.open("conf", settings.DEFAULT_LIMITS)
  local read, result = reader:call("read", path, stand_in)
  if not read then return nil, result end
  local conf = json.decode(result)
  conf.folder, conf.participants = folder, relative_to(folder, conf.participants)
  for name, service in pairs(conf.services or {}) do
    for role, file in pairs(service.tls or {}) do
      service[role] = relative_to(folder, file)
      if file ~= stand_in and not system.file_kind(service[role]) then
        return nil,
          ("%s: services.%s.tls.%s: there is no file %s"):format(path, name, role, service[role])
      end
    end
  end
  return conf
end

---@param flags Flags
---@return table<string, string>
local function flagged_services(flags)
  local urls = {}
  for _, given in ipairs(flags.service or {}) do
    local name, address = given:match "^([^=]+)=(.*)$"
    if not name then
      exit.usage "--service takes NAME=URL, as in --service bank=http://127.0.0.1:9000"
    end
    if urls[name] then exit.usage("--service %s is given twice", name) end
    urls[name] = url.base(address) or exit.usage("--service %s must be %s", name, url.BASE_RULE)
  end
  return urls
end

---@param flags Flags
---@param conf table
---@return Settings
function settings.combine(flags, conf)
  if flags.log and flags.log ~= "text" and flags.log ~= "json" then
    exit.usage("--log takes text or json, not '%s'", flags.log)
  end
  return {
    limits = options.merge(settings.DEFAULT_LIMITS, conf.limits),
    folder = conf.folder,
    listen = flags.listen or conf.listen,
    hooks_listen = flags["hooks-listen"] or conf.hooks_listen,
    participants = flags.participants or conf.participants,
    services = conf.services or {},
    flagged = flagged_services(flags),
    callback_url = flags["callback-url"] and (url.base(flags["callback-url"]) or exit.usage(
      "--callback-url must be %s",
      url.BASE_RULE
    )) or conf.callback_url,
    alerts = options.merge(DEFAULT_ALERTS, conf.alerts),
    logs_json = (flags.log or conf.log) == "json",
    redact = conf.redact,
    retention = conf.retention,
    lease = conf.lease or DEFAULT_LEASE_MS,
    secrets = conf.secrets or {},
    files = conf.files or {},
  }
end

---@param flags Flags
---@param folder string? where skald.conf may be
---@return Settings
function settings.load(flags, folder)
  if not folder then return settings.combine(flags, {}) end
  local conf, problem = settings.read_conf(folder)
  return settings.combine(flags, conf or exit.usage("%s", problem))
end

---What an engine watches for, as it takes that.
---@param chosen Settings
---@return table
function settings.watch(chosen)
  local given = chosen.alerts.compensations_failing
  local failing = given and options.merge(DEFAULT_FAILING, given)
  return {
    slow = chosen.alerts.slow_run or nil,
    failing_per_million = failing and math.floor(failing.share * 1e6 + 0.5) or nil,
    failing_window = failing and failing.window or nil,
    redact = chosen.redact and table.concat(chosen.redact, " "),
  }
end

---@param variable string? SKALD_TOKEN by default
---@return string?
function settings.token(variable)
  local token = os.getenv(variable or "SKALD_TOKEN")
  if token and token:find "[^!-~]" then
    exit.usage("%s must be printable ASCII with no spaces", variable or "SKALD_TOKEN")
  end
  return token ~= "" and token or nil
end

---For a server.
---@return string?
function settings.client_token()
  local token = settings.token "SKALD_CLIENT_TOKEN"
  if token and (settings.token() or token) == token then
    exit.usage "SKALD_CLIENT_TOKEN limits nothing unless SKALD_TOKEN is set too, and differs from it"
  end
  return token
end

return settings

-- Sets up an engine in this process, with its services and the participants that it hosts.
-- `prepare` does all that can fail on bad input, so that nothing is stored when it does.

local databases = require "skald.cli.databases"
local exit = require "skald.toolkit.exit"
local host = require "skald.host"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local requests = require "skald.toolkit.requests"
local scripts = require "skald.toolkit.scripts"
local service_settings = require "skald.service_settings"
local settings = require "skald.toolkit.settings"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"
local url = require "skald.url"

local hosting = {}

local SERVICE_DEFAULTS = { concurrency = 256, queue = 5000 }
local BREAKER_DEFAULTS = { failures = 20, wait = 2000 }

hosting.DEFAULT_ADDRESS = "127.0.0.1:7242"

---@class Hosting
---@field settings Settings
---@field database string
---@field participants Script[]
---@field participants_listener Listener?
---@field services table<string, table>
---@field role Role?
---@field reloader Reloader?
---@field host Host?
---@field running_participants Participants?
local Hosting = {}
Hosting.__index = Hosting

---@param address string
---@param only_callbacks boolean? and hooks, which need no token
---@return Listener
function hosting.listen(address, only_callbacks)
  local name, port = url.split_address(address)
  if not name then
    exit.usage("'%s' is not an address to listen on, such as 127.0.0.1:7242", address)
  end
  local listener, problem = system.listen(name, port)
  if not listener then exit.usage("cannot listen on %s: %s", address, problem) end
  if not listener.loopback and not only_callbacks and not settings.token() then
    exit.usage("%s is not a loopback address, so it needs a bearer token: set SKALD_TOKEN", address)
  end
  return listener
end

---For a command with no server. A public address leads to where the server would listen.
---@param chosen Settings
---@param flags Flags
---@return Listener
function hosting.listen_for_callbacks(chosen, flags)
  local address = flags.listen
    or chosen.callback_url and (chosen.hooks_listen or chosen.listen or hosting.DEFAULT_ADDRESS)
  return hosting.listen(address or "127.0.0.1:0", true)
end

---Opens the participants' databases, in a folder beside the engine's, and serves them.
---@param found Script[]
---@param limits Limits
---@param database string
---@param listener Listener
---@param token string?
---@return Participants
function hosting.start_participants(found, limits, database, listener, token)
  local folder = databases.participants_folder(database)
  local made, problem = system.make_directory(folder)
  if not made then exit.usage("cannot create %s: %s", folder, problem) end
  local participants = host.participants(limits)
  for _, script in ipairs(found) do
    local added, cause = participants:add(script.bundle, ("%s/%s.db"):format(folder, script.name))
    if not added then exit.usage("%s", cause) end
  end
  participants:start(listener.socket, token)
  return participants
end

---A hosted participant overrides skald.conf, and --service overrides both.
---@param self Hosting
---@param chosen Settings
---@return table<string, table>
local function resolve_services(self, chosen)
  local services = options.merge(chosen.services)
  for _, script in ipairs(self.participants) do
    local name, address =
      script.name, self.participants_listener.url .. "/" .. url.escape(script.name)
    if not chosen.flagged[name] then
      services[name] = service_settings.stand_in(services[name], script.settings, address)
    end
  end
  for name, address in pairs(chosen.flagged) do
    services[name] = options.merge(services[name], { url = address })
  end
  for name, service in pairs(services) do
    local breaker = options.merge(BREAKER_DEFAULTS, service.breaker)
    local flat = { breaker_failures = breaker.failures, breaker_wait = breaker.wait }
    services[name] = service.url and options.merge(SERVICE_DEFAULTS, service, flat)
  end
  local pager = chosen.alerts.service
  if pager and not services[pager] then
    exit.usage(
      "alerts in skald.conf go to the unknown service '%s'%s",
      pager,
      names.hint(pager, services)
    )
  end
  return services
end

---@param chosen Settings
---@param database string
---@return Hosting
function hosting.prepare(chosen, database)
  local self = {
    settings = chosen,
    database = database,
    participants = {},
  }
  if chosen.participants then
    self.participants =
      scripts.require_sound(scripts.load_folder("participant", chosen.participants, chosen.limits))
    self.participants_listener = hosting.listen "127.0.0.1:0"
  end
  self.services = resolve_services(self, chosen)
  return setmetatable(self, Hosting)
end

---@param script Script
---@return string? # what is wrong, if the saga uses a service that has no address
function Hosting:find_unknown_service(script)
  for _, name in ipairs(script.services) do
    if not self.services[name] then
      local hint = names.suggestion(name, self.services)
      return ("%s uses the unknown service '%s'%s"):format(
        script.path,
        name,
        hint or ("; give its address with --service %s=URL or in skald.conf"):format(name)
      )
    end
  end
end

---A URL may hold a password, so commands compare only digests.
---@param address string
---@return string
function hosting.digest(address) return text.digest((address:gsub("/+$", ""))) end

---What a guest compares its settings with.
---@param self Hosting
---@param serves boolean?
---@return string
local function facts(self, serves)
  local digests = {}
  for name, service in pairs(self.services) do
    digests[name] = hosting.digest(service.url)
  end
  local folder, hosted = self.settings.participants, {}
  for _, script in ipairs(self.participants) do
    hosted[script.name] = not self.settings.flagged[script.name]
  end
  return json.encode {
    version = system.version,
    serves = serves or false,
    services = digests,
    hosted = hosted,
    participants = folder and system.real_path(folder),
  }
end

---@param self Hosting
---@param listener Listener?
---@return string?
local function callback_url(self, listener)
  if self.settings.callback_url then return (self.settings.callback_url:gsub("/+$", "")) end
  return listener and (listener.url:gsub("//0%.0%.0%.0:", "//127.0.0.1:"):gsub("%[::%]", "[::1]"))
end

---What the host takes at its start, and again when skald.conf has changed.
---@param self Hosting
---@return table
local function host_settings(self)
  return options.merge(service_settings.for_engine(self.services), settings.watch(self.settings), {
    retention = self.role.measures and self.settings.retention or nil,
    limits = self.settings.limits,
    alert_service = self.settings.alerts.service,
    alert_window = self.settings.alerts.window,
    secrets = service_settings.to_blank(self.settings.secrets),
    facts = facts(self, self.role.serves),
  })
end

---@class Role see HostSettings in interp/host/host.h
---@field may_create boolean?
---@field serves boolean?
---@field logs_lines boolean?
---@field silent boolean?
---@field takes_guests boolean?
---@field measures boolean? it also keeps the retention
---@field token string?
---@field client_token string?

---@param role Role
---@param listener Listener?
---@param hooks_listener Listener?
---@return boolean opened
---@return string? problem unless it is that another process owns the database
function Hosting:try_to_open(role, listener, hooks_listener)
  self.role = role
  local where = {
    database = self.database,
    database_name = databases.name(self.database),
    lease = self.settings.lease,
    takes_guests = role.takes_guests and not databases.is_shared(self.database) or false,
    listener = listener and listener.socket,
    hooks_listener = hooks_listener and hooks_listener.socket,
    callback_url = callback_url(self, hooks_listener or listener),
  }
  local problem, busy
  self.host, problem, busy = host.open(options.merge(role, where, host_settings(self)))
  return self.host ~= nil, not busy and problem or nil
end

---@param ... any as for `try_to_open`
---@return boolean opened false if another process owns the database
function Hosting:open(...)
  local opened, problem = self:try_to_open(...)
  if not problem then return opened end
  local status = problem:find "^connection to server" and exit.TROUBLE or exit.USAGE
  return exit.with(status, "cannot open %s: %s", databases.name(self.database), problem)
end

---@param self Hosting
local function settle_redaction(self)
  local status, body = self.host:request {
    method = "PUT",
    target = "/v1/redact",
    body = settings.watch(self.settings).redact,
  }
  if status ~= 200 then
    exit.with(
      exit.TROUBLE,
      "cannot use %s: %s",
      databases.name(self.database),
      json.decode(body).detail
    )
  end
end

---Other processes wait until `host:open_doors()`.
function Hosting:start()
  if self.participants[1] then
    self.running_participants = hosting.start_participants(
      self.participants,
      self.settings.limits,
      self.database,
      self.participants_listener
    )
  end
  self.host:start()
  settle_redaction(self)
end

---@param name string
---@param bundle string? nil takes the hook away
---@return string? problem
function Hosting:set_hook(name, bundle)
  local status, body = self.host:request(requests.set_hook(name, bundle))
  return status ~= 200 and json.decode(body).detail or nil
end

---For a host with no reloader.
---@param found Script[]
function Hosting:serve_hooks(found)
  for _, script in ipairs(found) do
    local problem = self:set_hook(script.name, script.bundle)
    if problem then exit.usage("%s", problem) end
  end
end

---A service that is no longer named keeps its address, since runs in flight may still owe it a call.
---@param chosen Settings
---@return string[] # the changed settings that only a restart takes up
function Hosting:reconfigure(chosen)
  local services, fixed = resolve_services(self, chosen), {}
  for _, name in ipairs {
    "listen",
    "hooks_listen",
    "participants",
    "callback_url",
    "limits",
    "lease",
  } do
    if json.encode(chosen[name]) ~= json.encode(self.settings[name]) then
      fixed[#fixed + 1] = name
    end
    chosen[name] = self.settings[name]
  end
  self.settings, self.services = chosen, options.merge(self.services, services)
  self.host:reconfigure(host_settings(self))
  style.log_as_json(chosen.logs_json)
  settle_redaction(self)
  return fixed
end

---Drains the engine before it stops the participants, which its open attempts may be calling.
function Hosting:__close()
  local failure = self.host and self.host:close()
  if self.running_participants then self.running_participants:close() end
  if failure then
    local advice = "whatever was acknowledged is safe; start Skald again to recover"
    exit.with(
      exit.TROUBLE,
      "stopped, because %s cannot be trusted: %s; %s",
      self.database,
      failure,
      advice
    )
  end
end

return hosting

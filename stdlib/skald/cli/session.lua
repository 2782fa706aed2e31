-- A command's way to the operations: through whichever process owns the database, or through an
-- engine of its own if none does. If the owner goes away meanwhile, the session finds the next.

local databases = require "skald.cli.databases"
local exit = require "skald.toolkit.exit"
local fetch = require "skald.fetch"
local hosting = require "skald.cli.hosting"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local requests = require "skald.toolkit.requests"
local scripts = require "skald.toolkit.scripts"
local settings = require "skald.toolkit.settings"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"
local url = require "skald.url"

local session = {}

local PATIENCE_MS = 35000 -- a little longer than the longest drain
local POLL_MS = 10
local MOST_KNOCKS = 10

---@class Session
---@field flags Flags
---@field settings Settings
---@field drives boolean else it only looks
---@field script Script? the saga that it runs
---@field listener Listener? for callbacks
---@field database string?
---@field connection Connection?
---@field own Hosting?
---@field owner_serves boolean?
local Session = {}
Session.__index = Session

---@param database string
---@return Connection?
local function connect_to_owner(database)
  if databases.is_shared(database) then return require "skald.cli.line"(database) end
  return system.file_kind(database .. "-socket")
    and fetch.open { url = "http://localhost", socket = database .. "-socket" }
end

---Asks the owner of a database, or one of its servers, about itself.
---@param database string
---@return Connection? # nil if there is none
---@return table? facts
function session.knock(database)
  -- A server of a shared database that has gone is struck off meanwhile, and the next is asked.
  for _ = 1, databases.is_shared(database) and MOST_KNOCKS or 1 do
    local connection = connect_to_owner(database)
    if not connection then return nil end
    local status, body = connection:request({ method = "GET", target = "/v1/server" }, 5000)
    if status == 200 then return connection, json.decode(body) end
    connection:close()
  end
end

---Calls `try` until it is true. An owner with no socket is about to have one, or to leave.
---@param database string
---@param try fun(): boolean?
function session.persist(database, try)
  local deadline = text.now() + PATIENCE_MS
  while not try() do
    if system.await_signal(POLL_MS) or text.now() > deadline then
      exit.with(
        exit.TROUBLE,
        "no server answers for %s; what it has stored is safe",
        databases.name(database)
      )
    end
  end
end

-- A server's settings rule. Another `skald run` is no such authority: it only came first, and its
-- services may be another environment's, so then skald.conf must agree as well.
---@param self Session
---@param facts table
local function compare_settings(self, facts)
  local chosen, strict = self.settings, self.script and not facts.serves
  local owner = facts.serves and "the running server's"
    or "that of the command that is using this database"
  local folder = self.flags.participants or strict and chosen.participants
  if folder and (system.real_path(folder) or folder) ~= facts.participants then
    exit.usage(
      "the participants' folder %s differs from %s; use the same, or another --db",
      folder,
      owner
    )
  end
  for _, name in ipairs(strict and self.script.services or names.sorted(chosen.flagged)) do
    local address = chosen.flagged[name] or (chosen.services[name] or {}).url
    local is_hosted = not chosen.flagged[name] and folder and facts.hosted[name]
    if not is_hosted and facts.services[name] ~= (address and hosting.digest(address)) then
      exit.usage(
        "the address of service '%s' differs from %s; use the same, or another --db",
        name,
        owner
      )
    end
  end
end

---@param self Session
---@return boolean
local function become_owner(self)
  local chosen = self.drives and self.settings or settings.load {}
  self.own = self.own or hosting.prepare(chosen, self.database)
  local problem = self.script and self.own:find_unknown_service(self.script)
  if problem then exit.usage("%s", problem) end
  local hooks = scripts.require_sound(scripts.load_hooks(chosen))
  self.listener = self.listener
    or self.drives and hosting.listen_for_callbacks(chosen, self.flags)
    or nil
  local role = { may_create = self.script ~= nil, takes_guests = self.drives }
  if not self.own:open(role, nil, self.listener) then return false end
  self.own:start()
  self.own:serve_hooks(hooks)
  self.own.host:open_doors()
  return true
end

---@param self Session
local function attach(self)
  session.persist(self.database, function()
    local facts
    self.connection, facts = session.knock(self.database)
    -- Taking the file from a server that is restarting would keep it from coming back.
    if not facts then return not self.owner_serves and become_owner(self) end
    compare_settings(self, facts)
    self.owner_serves = facts.serves
    return true
  end)
end

---@param self Session
local function connect_to_server(self)
  if self.flags.db then exit.usage "give --db or --server, not both" end
  local token = settings.token() or settings.token "SKALD_CLIENT_TOKEN"
  self.connection = fetch.open {
    url = url.base(self.flags.server) or exit.usage("--server must be %s", url.BASE_RULE),
    headers = token and url.header_entry("Authorization", "Bearer " .. token),
  }
  if self.flags.service or self.flags.participants then
    compare_settings(self, self:get "/v1/server")
  end
end

---The REPL's session, under one command's flags. Closing it leaves the REPL's open.
---@param flags Flags
---@return Session
local function borrow(flags)
  return setmetatable(
    { flags = flags },
    { __index = flags.session, __newindex = flags.session, __close = function() end }
  )
end

---For a server in this process.
---@param own Hosting
---@param flags Flags
---@return Session
function session.of(own, flags)
  return setmetatable(
    { flags = flags, settings = own.settings, drives = true, own = own, owner_serves = true },
    Session
  )
end

---@param flags Flags
---@param chosen Settings? with them, it can drive runs
---@param script Script?
---@return Session
function session.open(flags, chosen, script)
  if flags.session then return borrow(flags) end
  local self = {
    flags = flags,
    settings = chosen or settings.load(flags),
    drives = chosen ~= nil,
    script = script,
  }
  setmetatable(self, Session)
  if flags.server then
    connect_to_server(self)
    return self
  end
  self.database = databases.resolve(flags.db)
  if not script and not databases.may_exist(self.database) then
    exit.usage("there is no database at %s; name one with --db", self.database)
  end
  attach(self)
  return self
end

---For a command that acts on stored runs. Its skald.conf is in --config, or else the current folder.
---@param flags Flags
---@return Session
function session.open_to_act(flags)
  if flags.session then return borrow(flags) end
  if flags.config and not system.file_kind(flags.config .. "/skald.conf") then
    exit.usage("--config takes a folder with a skald.conf, and %s has none", flags.config)
  end
  system.catch_signals()
  return session.open(flags, settings.load(flags, flags.config or "."))
end

---@param self Session
---@param request Request
---@return integer status
---@return string body
local function exchange(self, request)
  while self.connection do
    local status, body, sent = self.connection:request(request, 2 * PATIENCE_MS)
    local turned_away = status == 503 and body:find '"code":"draining"'
    if status and (self.flags.server or not turned_away) then return status, body end
    if not status and sent and request.method ~= "GET" then
      exit.with(
        exit.TROUBLE,
        "the server did not answer, so this may or may not have been done: %s",
        body
      )
    end
    if self.flags.server then exit.with(exit.TROUBLE, "cannot reach the server: %s", body) end
    self.connection:close()
    if self.owner_serves then style.complain "the server has gone; waiting for it to come back" end
    attach(self)
  end
  -- This thread is the one that would have to answer.
  if request.target == "/v1/reload" and self.own.reloader then
    return self.own.reloader:reload_all()
  end
  return self.own.host:request(request)
end

---Whether some process goes on driving runs after this command.
---@return boolean
function Session:has_server() return self.connection ~= nil or self.own.role.serves == true end

---For a command that waits: lets a server in this process reload meanwhile.
function Session:tick()
  if self.own and self.own.reloader then self.own.reloader:tick() end
end

---Stops the command unless the answer is a success.
---@param request Request
---@return any answer
---@return string json as it came
function Session:request(request)
  local status, body = exchange(self, request)
  local answer = json.decode(body)
  if type(answer) ~= "table" then
    exit.with(
      exit.TROUBLE,
      "the server answered %d with something that is not Skald's JSON",
      status
    )
  end
  if status < 300 then return answer, body end
  local exit_status = (status >= 500 or status == 429) and exit.TROUBLE or exit.USAGE
  error { status = exit_status, message = answer.detail or body, code = answer.code, answer = answer }
end

---@param path string
---@param query table<string, string>?
---@return any answer
---@return string json
function Session:get(path, query)
  return self:request { method = "GET", target = path .. "?" .. url.build_query(query or {}) }
end

---@return table[] # those of a shared database that are not commands
function Session:servers()
  local servers = json.array()
  for _, node in ipairs(self:get("/v1/nodes").nodes) do
    servers[#servers + 1] = node.role ~= "command" and node or nil
  end
  return servers
end

---@param id string a run's
---@return table[]
function Session:events_of(id) return self:get("/v1/runs/" .. id .. "/journal").events end

---Sends an operator's action, with who and why.
---@param path string
---@param fields table?
---@return any answer
---@return string json
function Session:act(path, fields)
  local by = self.flags.by or os.getenv "SUDO_USER" or system.user() or "command line"
  local body = options.merge(
    { by = text.mend(by), reason = self.flags.reason and text.mend(self.flags.reason) },
    fields
  )
  return self:request { method = "POST", target = path, body = json.encode(body) }
end

---@param id string
---@param name string
---@param payload string JSON
function Session:signal(id, name, payload)
  self:request(requests.signal(id, name, payload, self.flags.key))
end

---Starts a run of a deployed saga, or of a bundle that it alone will use.
---@param what { name: string, bundle: string? }
---@param input string JSON
---@param query table<string, string>?
---@return table run
function Session:start(what, input, query)
  query = options.merge(query, { notify = self.flags.notify })
  return (self:request(requests.start(what, input, self.flags.key, query)))
end

---@param name string a run's id or business key
---@return string id
function Session:find_run(name)
  local query = { key = name, saga = self.flags.saga, limit = "2" }
  local holders = name ~= "" and self:get("/v1/runs", query).runs or {}
  if holders[2] then
    exit.usage("runs of several sagas have the key '%s'; choose one with --saga", name)
  end
  if holders[1] then return holders[1].id end
  if #name ~= 36 or name:find "[^%x-]" then exit.usage("no run has the id or key '%s'", name) end
  return name
end

function Session:__close()
  if self.connection then self.connection:close() end
  local _ <close> = self.own
end

return session

-- A command's way to the operations: through whichever process owns the database, or through an
-- engine of its own if none does. If the owner goes away meanwhile, the session finds the next.

local exit = require "skald.cli.exit"
local fetch = require "skald.fetch"
local hosting = require "skald.cli.hosting"
local json = require "skald.json"
local names = require "skald.names"
local settings = require "skald.cli.settings"
local system = require "skald.system"
local text = require "skald.text"
local url = require "skald.url"

local session = {}

local PATIENCE_MS = 35000 -- a little longer than the longest drain
local POLL_MS = 10

---@class Session
---@field flags Flags
---@field settings Settings
---@field script Script? the saga that it runs; without one it only looks
---@field database string?
---@field connection Connection?
---@field own Hosting?
---@field owner_serves boolean?
local Session = {}
Session.__index = Session

---Asks the owner of a database about itself.
---@param database string
---@return Connection? # nil if nobody answers
---@return table? facts
function session.knock(database)
  if not system.file_kind(database .. "-socket") then return nil end
  local connection = fetch.open { url = "http://localhost", socket = database .. "-socket" }
  local status, body = connection:request({ method = "GET", target = "/v1/server" }, 5000)
  if status == 200 then return connection, json.decode(body) end
  connection:close()
end

---Calls `try` until it is true. An owner with no socket is about to have one, or to leave.
---@param database string
---@param try fun(): boolean?
function session.persist(database, try)
  local deadline = system.now() + PATIENCE_MS
  while not try() do
    if system.await_signal(POLL_MS) or system.now() > deadline then
      exit.with(exit.TROUBLE, "the process that owns %s does not answer", database)
    end
  end
end

---@param self Session
---@param facts table
local function compare_flags(self, facts)
  local ADVICE = "leave the flag out, or use another --db"
  for _, name in ipairs(names.sorted(self.settings.flagged)) do
    if facts.services[name] ~= text.digest(self.settings.flagged[name]) then
      exit.usage("--service %s differs from the running server's; %s", name, ADVICE)
    end
  end
  local folder = self.flags.participants
  if folder and (system.real_path(folder) or folder) ~= facts.participants then
    exit.usage("--participants %s differs from the running server's; %s", folder, ADVICE)
  end
end

---@param self Session
---@return boolean
local function become_owner(self)
  local runs = self.script ~= nil
  self.own = self.own or hosting.prepare(runs and self.settings or settings.load {}, self.database)
  local problem = runs and self.own:find_unknown_service(self.script)
  if problem then exit.usage("%s", problem) end
  if not self.own:open { may_create = runs, takes_guests = runs } then return false end
  self.own:start {}
  return true
end

---@param self Session
local function attach(self)
  session.persist(self.database, function()
    local facts
    self.connection, facts = session.knock(self.database)
    -- Taking the file from a server that is restarting would keep it from coming back.
    if not facts then return not self.owner_serves and become_owner(self) end
    compare_flags(self, facts)
    self.owner_serves = facts.serves
    return true
  end)
end

---@param self Session
local function connect_to_server(self)
  if self.flags.db then exit.usage "give --db or --server, not both" end
  local token = settings.token()
  self.connection = fetch.open {
    url = url.base(self.flags.server) or exit.usage("--server must be %s", url.BASE_RULE),
    headers = token and url.header_entry("Authorization", "Bearer " .. token),
  }
  if self.flags.service or self.flags.participants then
    compare_flags(self, self:get "/v1/server")
  end
end

---@param flags Flags
---@param chosen Settings?
---@param script Script?
---@return Session
function session.open(flags, chosen, script)
  local self = setmetatable(
    { flags = flags, settings = chosen or settings.load(flags), script = script },
    Session
  )
  if flags.server then
    connect_to_server(self)
    return self
  end
  self.database = settings.database(flags)
  if not script and not system.file_kind(self.database) then
    exit.usage("there is no database at %s; name one with --db", self.database)
  end
  attach(self)
  return self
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
    attach(self)
  end
  return self.own.host:request(request)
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
  exit.with(
    (status >= 500 or status == 429) and exit.TROUBLE or exit.USAGE,
    "%s",
    answer.detail or body
  )
end

---@param path string
---@param query table<string, string>?
---@return any answer
---@return string json
function Session:get(path, query)
  return self:request { method = "GET", target = path .. "?" .. url.build_query(query or {}) }
end

function Session:__close()
  if self.connection then self.connection:close() end
  local _ <close> = self.own
end

return session

-- Brings a server up in this process, for `serve` and the REPL.

local databases = require "skald.cli.databases"
local exit = require "skald.toolkit.exit"
local hosting = require "skald.cli.hosting"
local reloader = require "skald.cli.reloader"
local scripts = require "skald.toolkit.scripts"
local session = require "skald.cli.session"
local settings = require "skald.toolkit.settings"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"

local server = {}

local IN_USE = "%s is in use: another skald process owns it"

---A broken file stops a start, unless an earlier version of it can go on serving.
---@param found Script[]
---@param sagas table[]
local function require_sound_or_served(found, sagas)
  local served, others = {}, {}
  for _, saga in ipairs(sagas) do
    served[saga.file or ""] = true
  end
  for _, script in ipairs(found) do
    others[#others + 1] = not served[scripts.file_of(script)] and script or nil
  end
  scripts.require_sound(others)
end

---@param own Hosting
---@param found Script[]
---@param listener Listener
local function warn(own, found, listener)
  for _, script in ipairs(found) do
    local problem = not script.problem and own:find_unknown_service(script)
    if problem then
      text.log("WARN", ("no run of '%s' can start: %s"):format(script.name, problem))
    end
  end
  if not listener.loopback and not own.settings.callback_url then
    text.log(
      "WARN",
      "callback_url is not set, so participants on other machines may not be able to call back"
    )
  end
end

---@param own Hosting as `hosting.prepare` gives it; the caller closes it
---@param flags Flags
---@param folder string?
---@param how { address: string, attended: boolean? } if attended, a broken file stops nothing
---@return table[] sagas
---@return Listener
function server.start(own, flags, folder, how)
  local client_token = settings.client_token()
  style.log_as_json(own.settings.logs_json)
  local found
  own.reloader, found = reloader.new(own, flags, folder)
  if not how.attended and not databases.may_exist(own.database) then
    scripts.require_sound(found)
  end
  if not how.attended then scripts.require_sound(scripts.load_hooks(own.settings)) end
  if not databases.is_shared(own.database) and session.knock(own.database) then
    exit.usage(IN_USE, own.database)
  end
  local listener = hosting.listen(how.address)
  local hooks_listener = own.settings.hooks_listen
    and hosting.listen(own.settings.hooks_listen, true)
  local role = {
    may_create = true,
    serves = true,
    takes_guests = true,
    logs_lines = not how.attended,
    measures = true,
    token = settings.token(),
    client_token = client_token,
  }
  system.catch_signals(true)
  session.persist(
    own.database,
    function()
      return own:open(role, listener, hooks_listener)
        or session.knock(own.database) and exit.usage(IN_USE, own.database)
    end
  )
  own:start()
  if not how.attended then
    require_sound_or_served(found, own.reloader.client:get("/v1/sagas").sagas)
  end
  local sagas = own.reloader:start()
  own.host:open_doors()
  warn(own, found, hooks_listener or listener)
  if hooks_listener then
    text.log("INFO", "taking webhooks and callbacks at " .. hooks_listener.url)
  end
  return sagas, listener
end

return server

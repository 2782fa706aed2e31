-- skald serve and skald participants: the commands that listen until they are told to stop.

local exit = require "skald.cli.exit"
local hosting = require "skald.cli.hosting"
local scripts = require "skald.cli.scripts"
local session = require "skald.cli.session"
local settings = require "skald.cli.settings"
local style = require "skald.cli.style"
local system = require "skald.system"
local text = require "skald.text"

local command = {}

---@param found Script[]
---@param noun string
---@return string
local function summary(found, noun)
  local listed = {}
  for i, script in ipairs(found) do
    listed[i] = script.name
  end
  local count = style.count(#found, noun)
  return #found > 0 and #found <= 10 and ("%s (%s)"):format(count, table.concat(listed, ", "))
    or count
end

local function await_stop()
  repeat
    local signal = system.await_signal(3600 * 1000)
  until signal
end

---@param flags Flags
---@param folder string
function command.serve(flags, folder)
  local chosen = settings.load(flags, folder)
  local sagas = scripts.require_sound(scripts.load_folder("saga", folder, chosen.limits))
  local own <close> = hosting.prepare(chosen, settings.database(flags))
  local IN_USE = "%s is in use: another skald process owns it"
  if session.knock(own.database) then exit.usage(IN_USE, own.database) end
  local listener = hosting.listen(chosen.listen or hosting.DEFAULT_ADDRESS)
  local role = {
    may_create = true,
    serves = true,
    takes_guests = true,

    token = settings.token(),
  }

  system.catch_signals()
  session.persist(
    own.database,
    function()
      return own:open(role, listener)
        or session.knock(own.database) and exit.usage(IN_USE, own.database)
    end
  )
  own:start(sagas)
  for _, script in ipairs(sagas) do
    local problem = own:find_unknown_service(script)
    if problem then
      text.log("WARN", ("no run of '%s' can start: %s"):format(script.name, problem))
    end
  end
  if not listener.loopback and not chosen.callback_url then
    text.log(
      "WARN",
      "callback_url is not set, so participants on other machines may not be able to call back"
    )
  end
  if own.participants[1] then
    text.log(
      "INFO",
      ("hosting %s at %s"):format(
        summary(own.participants, "participant"),
        own.participants_listener.url
      )
    )
  end
  text.log(
    "INFO",
    ("serving %s from %s, listening on %s"):format(
      summary(sagas, "saga"),
      own.database,
      listener.url
    )
  )
  await_stop()
  text.log("INFO", "draining")
end

---@param flags Flags
---@param folder string
function command.participants(flags, folder)
  local limits = settings.DEFAULT_LIMITS
  local found = scripts.require_sound(scripts.load_folder("participant", folder, limits))
  if not found[1] then exit.usage("there is no participant in %s: it has no *.lua file", folder) end
  local database = settings.database(flags)
  local listener = hosting.listen(flags.listen or "127.0.0.1:7243")
  system.catch_signals()
  local token = not listener.loopback and settings.token() or nil
  local running = hosting.start_participants(found, limits, database, listener, token)
  text.log(
    "INFO",
    ("hosting %s, listening on %s"):format(summary(found, "participant"), listener.url)
  )
  await_stop()
  running:close()
end

return command

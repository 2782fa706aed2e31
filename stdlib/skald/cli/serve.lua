-- skald serve and skald participants: the commands that listen until they are told to stop.

local databases = require "skald.cli.databases"
local exit = require "skald.toolkit.exit"
local hosting = require "skald.cli.hosting"
local reloader = require "skald.cli.reloader"
local scripts = require "skald.toolkit.scripts"
local server = require "skald.cli.server"
local settings = require "skald.toolkit.settings"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"

local command = {}

---@param flags Flags
---@param folder string
function command.serve(flags, folder)
  local chosen = settings.load(flags, folder)
  local own <close> = hosting.prepare(chosen, databases.resolve(flags.db))
  local sagas, listener =
    server.start(own, flags, folder, { address = chosen.listen or hosting.DEFAULT_ADDRESS })
  if own.participants[1] then
    text.log(
      "INFO",
      ("hosting %s at %s"):format(
        style.summary(own.participants, "participant"),
        own.participants_listener.url
      )
    )
  end
  text.log(
    "INFO",
    ("serving %s from %s, listening on %s"):format(
      style.summary(sagas, "saga"),
      databases.name(own.database),
      listener.url
    )
  )
  while not system.await_signal(reloader.TICK_MS) do
    own.reloader:tick()
  end
  text.log("INFO", "draining")
end

---@param flags Flags
---@param folder string
function command.participants(flags, folder)
  local limits = settings.DEFAULT_LIMITS
  local found = scripts.require_sound(scripts.load_folder("participant", folder, limits))
  if not found[1] then exit.usage("there is no participant in %s: it has no *.lua file", folder) end
  local database = databases.resolve(flags.db)
  local listener = hosting.listen(flags.listen or "127.0.0.1:7243")
  system.catch_signals()
  local token = not listener.loopback and settings.token() or nil
  local running = hosting.start_participants(found, limits, database, listener, token)
  text.log(
    "INFO",
    ("hosting %s, listening on %s"):format(style.summary(found, "participant"), listener.url)
  )
  repeat
    local signal = system.await_signal(3600 * 1000)
  until signal
  running:close()
end

return command

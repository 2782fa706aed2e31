-- skald repl: reads Lua, evaluates it in this process, and shows the result.
-- It attaches to the server that has the database, and is that server if there is none.

local complete = require "skald.repl.complete"
local databases = require "skald.cli.databases"
local editor = require "skald.editor"
local evaluator = require "skald.repl.evaluator"
local exit = require "skald.toolkit.exit"
local hosting = require "skald.cli.hosting"
local now = require("skald.text").now
local server = require "skald.cli.server"
local session = require "skald.cli.session"
local settings = require "skald.toolkit.settings"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local verbs = require "skald.repl.verbs"

local command = {}

local SIGINT = 2
local TICK_MS = require("skald.cli.reloader").TICK_MS

---@return string?
local function history_file()
  local home = os.getenv "HOME"
  return os.getenv "SKALD_HISTORY" or home and home .. "/.skald_history"
end

---@param flags Flags
---@return boolean
local function has_owner(flags)
  local connection = session.knock(databases.resolve(flags.db))
  if connection then connection:close() end
  return connection ~= nil
end

---@param flags Flags
---@param folder string?
---@param keep fun(client: Session): Session takes the session as soon as there is something to close
---@return string greeting
local function connect(flags, folder, keep)
  if flags.server or has_owner(flags) then
    local client = keep(session.open(flags, settings.load(flags)))
    client:get "/v1/sagas" -- to fail now if there is no server
    system.catch_signals()
    if folder and not system.file_kind(folder) then exit.usage("there is no folder %s", folder) end
    return "attached to the server of " .. (flags.server or databases.name(client.database))
  end
  local chosen = settings.load(flags, folder or ".")
  local own = hosting.prepare(chosen, databases.resolve(flags.db))
  keep(session.of(own, flags))
  local address = flags.listen or chosen.callback_url and (chosen.listen or hosting.DEFAULT_ADDRESS)
  local sagas, listener =
    server.start(own, flags, folder, { address = address or "127.0.0.1:0", attended = true })
  return ("serving %s on %s"):format(style.summary(sagas, "saga"), listener.url)
end

---A server in this process must reload also while the user's code runs.
---@param client Session
local function keep_reloading(client)
  local ticked_at = 0
  function evaluator.meanwhile()
    if math.abs(now() - ticked_at) < TICK_MS then return end
    client:tick()
    ticked_at = now()
  end
end

---Reads lines until they are a whole chunk.
---@param lines Editor
---@return string? text nil at the end of the input, and "" after Ctrl-C
local function read_chunk(lines)
  local text = ""
  repeat
    local line, stopped = lines:read(text == "" and "skald> " or "  ...> ")
    if not line and (stopped or text == "") then
      if style.width then print() end
      return stopped and "" or nil
    end
    text = text .. (line or ""):gsub("^\xef\xbb\xbf", "")
  until not line or not evaluator.is_unfinished(text)
  if text:find "%S" then lines:remember((text:gsub("%s+$", ""))) end
  return text
end

---@param flags Flags
---@param folder string?
---@return integer
function command.repl(flags, folder)
  local client, globals
  local interactive = style.width and system.terminal_width(0)
  -- First, since it sets the locale, which must not change under other threads.
  local lines <close> = editor.open {
    history = history_file(),
    idle = function()
      client:tick()
      return system.await_signal(0) ~= nil
    end,
    complete = function(before) return complete(before, globals, client) end,
  }
  local _ <close> = setmetatable(
    {},
    { __close = function() return client and client:__close() end }
  )
  local greeting = connect(flags, folder, function(opened)
    client = opened
    return opened
  end)
  if interactive then
    print(style.plain(("Skald %s, %s. Try help()."):format(system.version, greeting)))
  end

  keep_reloading(client)
  local leaving, status, failed = false, nil, false
  globals = verbs.globals(client, function(given)
    leaving, status = true, math.tointeger(given or "")
  end)
  while not leaving do
    local text = read_chunk(lines)
    if not text then break end
    client:tick()
    failed = not evaluator.evaluate(text, globals) or failed
    local signal = system.await_signal(0)
    if signal and signal ~= SIGINT then return 128 + signal end
    system.forget_interrupt()
  end
  return status or (failed and not interactive and 1 or 0)
end

return command

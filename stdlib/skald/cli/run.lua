-- skald run: starts one run from a file, and follows its journal until it settles.

local exit = require "skald.cli.exit"
local json = require "skald.json"
local names = require "skald.names"
local sandbox = require "skald.sandbox"
local scripts = require "skald.cli.scripts"
local session = require "skald.cli.session"
local settings = require "skald.cli.settings"
local story = require "skald.cli.story"
local style = require "skald.cli.style"
local system = require "skald.system"

local command = {}

local EXIT_STATUS = { completed = 0, compensated = exit.COMPENSATED, stuck = exit.STUCK }
local SPINNER = { "⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏" }
local FRAME_MS = 100

---Reads one byte past the limit at most, which is enough to be refused.
---@param given string?
---@param limit integer
---@return string
local function read_input(given, limit)
  if given ~= "-" and not (given or ""):find "^@" then return given or "{}" end
  local file, problem = io.stdin, nil
  if given ~= "-" then
    file, problem = io.open(given:sub(2), "rb")
  end
  if not file then exit.usage("cannot read the input: %s", problem) end
  local content, read_problem = file:read(limit + 1)
  return content or exit.usage("cannot read the input %s: %s", given, read_problem or "it is empty")
end

---@param path string
---@param flags Flags
---@param limits Limits
---@return Script
---@return string input
local function load_checked(path, flags, limits)
  local box <close> = sandbox.open("saga", limits)
  local script = scripts.require_sound({ scripts.load_into(box, path) })[1]
  local checked, input, problem = box:call("check_input", read_input(flags.input, limits.body))
  if not checked then exit.usage("cannot take this input: %s", input) end
  if problem then exit.usage("%s", problem) end
  return script, input
end

---@param key string?
---@return string?
local function quote_key(key)
  if key and (#key > 255 or key:find "%c" or not utf8.len(key)) then
    exit.usage "--key takes 1 to 255 bytes of UTF-8 with no control characters"
  end
  return key and '"' .. key:gsub('["\\]', "\\%0") .. '"'
end

---Prints new events. On a terminal, a last line shows what is under way, and is drawn over.
---@param told Story
---@param events table[]
local function print_progress(told, events)
  if style.width then io.write "\r\27[K" end
  for _, event in ipairs(events) do
    for _, line in ipairs(told:tell(event)) do
      print("  " .. line)
    end
  end
  if style.width and next(told.open) then
    local frame = SPINNER[system.now() // FRAME_MS % #SPINNER + 1]
    local steps =
      style.plain(table.concat(names.sorted(told.open), ", "), math.max(style.width // 2 - 6, 1))
    io.write("  ", style.paint("cyan", frame), " ", steps)
    io.flush()
  end
end

---@param client Session
---@param id string
---@param told Story? without one, nothing is printed
local function follow(client, id, told)
  local seen = 0
  repeat
    local query = { after = tostring(seen), wait = FRAME_MS .. "ms" }
    local journal = client:get("/v1/runs/" .. id .. "/journal", query)
    seen = seen + #journal.events
    if told then print_progress(told, journal.events) end
    local signal = not journal.settled and system.await_signal(0)
    if signal then
      if style.width then io.write "\r\27[K" end
      local fate = client.owner_serves and "the server goes on with it"
        or "`skald serve` on this database will finish it"
      exit.with(128 + signal, "run %s has not ended; %s", id, fate)
    end
  until journal.settled
end

---@param run table
local function print_ending(run)
  print(story.ending(run))
  if story.present(run.output) ~= nil then print(style.plain(json.encode(run.output), 2000)) end
  if run.status == "stuck" then
    print("A compensation is still owed. See: skald show " .. run.id)
  end
end

---@param flags Flags
---@param path string
---@return integer
function command.run(flags, path)
  local kind, problem = system.file_kind(path)
  if kind ~= "file" then
    exit.usage("cannot run %s: %s", path, problem or "it is a folder, not a script")
  end
  local chosen = settings.load(flags, (scripts.split_path(path)))
  local script, input = load_checked(path, flags, chosen.limits)
  local body = json.encode { source = script.bundle, input = input }
  local start = { method = "POST", target = "/v1/runs", body = body, key = quote_key(flags.key) }

  system.catch_signals()
  local client <close> = session.open(flags, chosen, script)
  local id = client:request(start).id
  if not flags.json then
    print(style.paint("bold", script.name) .. " " .. style.paint("dim", id))
  end
  follow(client, id, not flags.json and story.new() or nil)
  local run, as_json = client:get("/v1/runs/" .. id)
  if flags.json then
    io.write(as_json)
  else
    print_ending(run)
  end
  return EXIT_STATUS[run.status] or exit.STUCK
end

return command

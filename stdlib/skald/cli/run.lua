-- skald run: starts one run from a file, and follows its journal until it settles.

local exit = require "skald.toolkit.exit"
local family = require "skald.toolkit.family"
local follow = require "skald.cli.follow"
local sandbox = require "skald.sandbox"
local scripts = require "skald.toolkit.scripts"
local session = require "skald.cli.session"
local settings = require "skald.toolkit.settings"
local style = require "skald.toolkit.style"
local system = require "skald.system"

local command = {}

local EXIT_STATUS = { completed = 0, compensated = exit.COMPENSATED, stuck = exit.STUCK }

---@param path string
---@param flags Flags
---@param limits Limits
---@return Script
---@return string input
local function load_checked(path, flags, limits)
  local box <close> = sandbox.open("saga", limits)
  local script = scripts.require_sound({ scripts.load_into(box, path) })[1]
  local checked, input, problem =
    box:call("check_input", scripts.read_input(flags.input, limits.body))
  if not checked then exit.usage("cannot take this input: %s", input) end
  local is_file = problem and not input and system.file_kind(flags.input or "")
  if is_file then exit.usage("%s; to read a file, write --input @%s", problem, flags.input) end
  if problem then exit.usage("%s", problem) end
  return family.gather(script, limits), input
end

---@param flags Flags
---@param path string
---@return integer
function command.run(flags, path)
  scripts.require_file(path, "run")
  local folder = scripts.split_path(path)
  local chosen = settings.load(flags, folder)
  local script, input = load_checked(path, flags, chosen.limits)

  system.catch_signals()
  local client <close> = session.open(flags, chosen, script)
  local id = client:start(script, input).id
  if not flags.json then
    print(style.paint("bold", script.name) .. " " .. style.paint("dim", id))
  end
  return EXIT_STATUS[follow(client, { id = id, folder = folder }).status] or exit.TROUBLE
end

return command

-- skald graph: draws the saga in a file, and runs nothing.

local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local mermaid = require "skald.cli.mermaid"
local sandbox = require "skald.sandbox"
local scripts = require "skald.toolkit.scripts"
local settings = require "skald.toolkit.settings"
local text = require "skald.text"
local tree = require "skald.cli.tree"

local command = {}

---@param flags Flags
---@param path string
---@return integer
---@return saga.Shape
function command.graph(flags, path)
  if flags.json and flags.mermaid then exit.usage "give --json or --mermaid, not both" end
  scripts.require_file(path, "draw")
  local conf = settings.read_conf((scripts.split_path(path)), settings.STAND_IN)
  local box <close> = sandbox.open("saga", settings.combine({}, conf or {}).limits)
  scripts.require_sound { scripts.load_into(box, path) }
  local as_json = select(2, assert(box:call "shape"))
  local shape = json.decode(as_json)
  if flags.json or flags.mermaid then
    print(flags.json and text.printable_json(as_json) or mermaid(shape))
  else
    tree.print_shape(shape)
  end
  return 0, shape
end

return command

-- Which version a command means to move runs to, as fields of an action's body.

local exit = require "skald.cli.exit"
local scripts = require "skald.cli.scripts"
local style = require "skald.cli.style"
local system = require "skald.system"

local target = {}

---With no server nothing has been deployed, so the newest text is the one on disk.
---@param client Session
---@param saga string
---@return table?
local function find_on_disk(client, saga)
  local found = scripts.load_folder("saga", client.flags.config or ".", client.settings.limits)
  for _, script in ipairs(found) do
    if script.name == saga and not script.problem then return { source = script.bundle } end
  end
  if not client.flags.config then return nil end
  scripts.require_sound(found)
  exit.usage("there is no saga '%s' in %s", saga, client.flags.config)
end

---@param client Session
---@param saga string
---@return table
function target.of(client, saga)
  local to = client.flags.to
  if to and system.file_kind(to) then
    return {
      source = scripts.require_sound({ scripts.load("saga", to, client.settings.limits) })[1].bundle,
    }
  end
  if to then return { version = to } end
  if not client:has_server() then return find_on_disk(client, saga) or { latest = true } end
  -- The file may have been saved a moment ago.
  local reloaded, problem =
    pcall(client.request, client, { method = "POST", target = "/v1/reload" })
  if not reloaded then style.complain(type(problem) == "table" and problem.message or problem) end
  return { latest = true }
end

return target

-- Which version a command means to move runs to, as fields of an action's body.

local exit = require "skald.toolkit.exit"
local family = require "skald.toolkit.family"
local scripts = require "skald.toolkit.scripts"
local style = require "skald.toolkit.style"
local system = require "skald.system"

local target = {}

---@type table<string, fun(): string> by run: the newest bundle of one that the REPL began from its text
target.origins = {}

---@param client Session
---@param saga string
---@return string
local function file_of(client, saga)
  for _, record in ipairs(client:get("/v1/sagas").sagas) do
    if record.name == saga and record.file then return record.file end
  end
  return saga .. ".lua"
end

---With no server nothing has been deployed, so the newest text is the one on disk.
---@param client Session
---@param saga string
---@return table?
local function find_on_disk(client, saga)
  local found = scripts.load_folder("saga", client.flags.config or ".", client.settings.limits)
  for _, script in ipairs(found) do
    if script.name == saga and not script.problem then
      return { source = family.gather(script, client.settings.limits).bundle }
    end
  end
  local own_file = file_of(client, saga)
  for _, script in ipairs(found) do
    if client.flags.config or scripts.file_of(script) == own_file then
      scripts.require_sound { script }
    end
  end
  if client.flags.config then
    exit.usage("there is no saga '%s' in %s", saga, client.flags.config)
  end
end

---The file may have been saved a moment ago. If it is refused, older code must not stand in for it.
---@param client Session
---@param saga string
local function reload(client, saga)
  local reloaded, problem =
    pcall(client.request, client, { method = "POST", target = "/v1/reload" })
  if reloaded then return end
  local refused = type(problem) == "table" and problem.answer and problem.answer.refused
  if refused and refused[saga] then exit.usage("%s", refused[saga]) end
  style.complain(type(problem) == "table" and problem.message or problem)
end

---@param client Session
---@param run { saga: string, id: string? }
---@return table
function target.of(client, run)
  local to = client.flags.to
  if to then
    return system.file_kind(to)
        and { source = family.require_saga(to, client.settings.limits).bundle }
      or { version = to }
  end
  if target.origins[run.id] then return { source = target.origins[run.id]() } end
  if not client:has_server() then return find_on_disk(client, run.saga) or { latest = true } end
  reload(client, run.saga)
  return { latest = true }
end

return target

-- skald check: loads scripts and settings as `serve` would, runs nothing, and reports every error.

local exit = require "skald.cli.exit"
local json = require "skald.json"
local names = require "skald.names"
local scripts = require "skald.cli.scripts"
local settings = require "skald.cli.settings"
local style = require "skald.cli.style"
local system = require "skald.system"

local command = {}

---@param script Script that has failed to load as a saga, or not
---@param limits Limits
---@return Script
local function reconsider(script, limits)
  local file <close> = script.problem and io.open(script.path) or nil
  local is_participant = file and (file:read "a" or ""):find "saga%.participant"
  return is_participant and scripts.load("participant", script.path, limits) or script
end

---@param found Script[] the sagas of a folder
local function check_children(found)
  local known = {}
  for _, script in ipairs(found) do
    if script.problem then return end -- it may be the one
    known[script.name] = true
  end
  for _, script in ipairs(found) do
    for _, child in ipairs(script.children) do
      script.problem = script.problem
        or not known[child] and ("%s: starts the saga '%s', which is not in its folder%s"):format(
          script.path,
          child,
          names.hint(child, known):match "^; did.*" or ""
        )
        or nil
    end
  end
end

---@param flags Flags
---@param path string
---@param is_folder boolean
---@return Script[]
local function load_all(flags, path, is_folder)
  local folder = is_folder and path:gsub("(.)/+$", "%1") or scripts.split_path(path)
  local conf, problem = settings.read_conf(folder, settings.STAND_IN)
  local chosen = settings.combine(flags, conf or {})
  local found = scripts.load_sagas(path, chosen.limits)
  -- Beside a skald.conf, `serve` would take every script for a saga.
  local may_be_participants = not is_folder or not system.file_kind(folder .. "/skald.conf")
  for i, script in ipairs(may_be_participants and found or {}) do
    found[i] = reconsider(script, chosen.limits)
  end
  if is_folder then check_children(found) end
  local pager = chosen.alerts.service
  local has_pager = not pager or chosen.services[pager] or chosen.flagged[pager]
  if chosen.participants and (is_folder or flags.participants or not has_pager) then
    for _, script in ipairs(scripts.load_folder("participant", chosen.participants, chosen.limits)) do
      found[#found + 1], has_pager = script, has_pager or script.name == pager
    end
  end
  if not has_pager then
    problem = ("%s/skald.conf: alerts go to '%s', which is not among its services"):format(
      folder,
      pager
    )
  end
  if problem then table.insert(found, 1, { path = folder .. "/skald.conf", problem = problem }) end
  return found
end

---@param flags Flags
---@param path string
---@return integer
function command.check(flags, path)
  local kind, problem = system.file_kind(path)
  if not kind then exit.usage("cannot check %s: %s", path, problem) end
  local report = { ok = true, files = json.array() }
  for i, script in ipairs(load_all(flags, path, kind == "directory")) do
    report.files[i] = { path = script.path, name = script.name, error = script.problem }
    report.ok = report.ok and not script.problem
    if not flags.json and script.problem then
      print(style.paint("red", "error") .. "  " .. style.lines(script.problem))
    elseif not flags.json then
      print(
        style.paint("green", "ok")
          .. "     "
          .. style.plain(("%s (%s)"):format(script.path, script.name))
      )
    end
  end
  if flags.json then print(json.encode(report)) end
  return report.ok and 0 or exit.FINDING
end

return command

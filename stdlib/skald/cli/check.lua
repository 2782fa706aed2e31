-- skald check: loads scripts and settings as `serve` would, runs nothing, and reports every error,
-- and what it can tell will go wrong later.

local exit = require "skald.toolkit.exit"
local family = require "skald.toolkit.family"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local sandbox = require "skald.sandbox"
local scripts = require "skald.toolkit.scripts"
local settings = require "skald.toolkit.settings"
local style = require "skald.toolkit.style"
local system = require "skald.system"

local command = {}

---@class Checked: Script
---@field kind ScriptKind?
---@field warnings string[]?

---@param kind ScriptKind
---@param script Script
---@param limits Limits
---@return Checked
local function linted(kind, script, limits)
  script.kind, script.warnings = kind, {}
  if script.problem then return script end
  local box <close> = sandbox.open(kind, limits)
  scripts.load_into(box, script.path, kind)
  local has_linted, warnings = box:call "lint"
  for i, warning in ipairs(has_linted and json.decode(warnings) or {}) do
    script.warnings[i] = ("%s: %s"):format(
      scripts.locate((scripts.root_of(script.path, kind)), warning),
      warning.message
    )
  end
  return script
end

---@param script Script that has failed to load as a saga, or not
---@return ScriptKind
local function kind_of(script)
  local file <close> = script.problem and io.open(script.path) or nil
  local text = file and file:read "a" or ""
  return text:match "saga%.(participant)" or text:match "saga%.(hook)" or "saga"
end

---@param script Checked
---@param beside Script[] the sagas of its folder, as far as they are needed
local function check_children(script, beside)
  local known = {}
  for _, other in ipairs(beside) do
    if other.problem then return end -- it may be the one
    known[other.name] = true
  end
  for _, child in ipairs(script.children) do
    if not known[child] then
      table.insert(
        script.warnings,
        ("%s: starts the saga '%s', which is not in its folder%s"):format(
          script.path,
          child,
          names.suggestion(child, known) or ""
        )
      )
    end
  end
end

---With no address for any service, they are all taken to come as flags.
---@param script Checked
---@param known table<string, any>
local function check_services(script, known)
  for _, name in ipairs(next(known) and script.services or {}) do
    if not known[name] then
      table.insert(
        script.warnings,
        ("%s: uses the unknown service '%s'%s"):format(
          script.path,
          name,
          names.suggestion(name, known) or ""
        )
      )
    end
  end
end

---@param path string
---@param is_folder boolean
---@param folder string
---@param limits Limits
---@return Checked[]
local function load_scripts(path, is_folder, folder, limits)
  local found = scripts.load_sagas(path, limits)
  -- Beside a skald.conf, `serve` would take every script for a saga.
  local may_be_others = not is_folder or not system.file_kind(folder .. "/skald.conf")
  for i, script in ipairs(found) do
    local kind = may_be_others and kind_of(script) or "saga"
    found[i] =
      linted(kind, kind == "saga" and script or scripts.load(kind, script.path, limits), limits)
  end
  for _, script in ipairs(found) do
    if script.kind == "saga" and not script.problem and script.children[1] then
      local is_sound, beside = true, found
      if not is_folder then
        is_sound, beside = pcall(family.find, script, limits)
      end
      if is_sound then
        check_children(script, beside)
      else
        table.insert(script.warnings, exit.message_of(beside))
      end
    end
  end
  return found
end

---@param found Checked[] the sagas of the folder
---@param folder string
---@param limits Limits
local function add_hooks(found, folder, limits)
  local sagas = table.move(found, 1, #found, 1, {})
  for _, script in ipairs(scripts.load_hooks { folder = folder, limits = limits }) do
    found[#found + 1] = linted("hook", script, limits)
    if not script.problem then check_children(script, sagas) end
  end
end

---@param found Checked[]
---@param chosen Settings
---@param lists_them boolean else they only count as services
---@return table<string, any>? services nil if a participant is broken
local function add_participants(found, chosen, lists_them)
  local known, is_whole = options.merge(chosen.services, chosen.flagged), true
  local folder, limits = chosen.participants, chosen.limits
  for _, script in ipairs(folder and scripts.load_folder("participant", folder, limits) or {}) do
    known[script.name or ""], is_whole = true, is_whole and not script.problem
    found[#found + 1] = lists_them and linted("participant", script, limits) or nil
  end
  return is_whole and known or nil
end

---@param found Checked[]
---@param chosen Settings
---@param flags Flags
---@param is_folder boolean
---@return string? # what is wrong with skald.conf
local function check_against_settings(found, chosen, flags, is_folder)
  local folder = chosen.participants
  if folder and not flags.participants and not system.file_kind(folder) then
    return is_folder and "there is no folder of participants at " .. folder or nil
  end
  local known = add_participants(found, chosen, is_folder or flags.participants ~= nil)
  if not known then return nil end
  for _, script in ipairs(found) do
    if not script.problem then check_services(script, known) end
  end
  local pager = chosen.alerts.service
  if pager and not known[pager] then
    return ("alerts go to '%s', which is not among its services"):format(pager)
  end
end

---@param flags Flags
---@param path string
---@param is_folder boolean
---@return Checked[]
local function load_all(flags, path, is_folder)
  local folder = is_folder and path:gsub("(.)/+$", "%1") or scripts.split_path(path)
  local conf_path = folder .. "/skald.conf"
  local conf, problem = settings.read_conf(folder, settings.STAND_IN)
  local chosen = settings.combine(flags, conf or {})
  local found = load_scripts(path, is_folder, folder, chosen.limits)
  if is_folder then add_hooks(found, folder, chosen.limits) end
  if conf then
    problem = check_against_settings(found, chosen, flags, is_folder)
    problem = problem and conf_path .. ": " .. problem
  else
    add_participants(found, chosen, true)
  end
  if problem then table.insert(found, 1, { path = conf_path, problem = problem, warnings = {} }) end
  return found
end

---@param script Checked
local function print_result(script)
  if script.problem then
    print(style.paint("red", "error") .. "  " .. style.lines(script.problem))
  elseif not script.warnings[1] then
    print(
      style.paint("green", "ok")
        .. "     "
        .. style.plain(("%s (%s)"):format(script.path, script.name))
    )
  end
  for _, warning in ipairs(script.warnings) do
    print(style.paint("yellow", "warning") .. "  " .. style.plain(warning))
  end
end

---@param flags Flags
---@param path string
---@return integer
function command.check(flags, path)
  local kind, problem = system.file_kind(path)
  if not kind then exit.usage("cannot check %s: %s", path, problem) end
  local report = { ok = true, files = json.array() }
  for i, script in ipairs(load_all(flags, path, kind == "directory")) do
    report.files[i] = {
      path = script.path,
      name = script.name,
      error = script.problem,
      warnings = script.warnings[1] and script.warnings,
    }
    report.ok = report.ok and not script.problem and not script.warnings[1]
    if not flags.json then print_result(script) end
  end
  if flags.json then style.print_json(json.encode(report)) end
  return report.ok and 0 or exit.FINDING
end

return command

-- What a person should know and type next when a run is stuck.

local style = require "skald.toolkit.style"
local system = require "skald.system"
local views = require "skald.toolkit.views"

local advice = {}

local DUTIES = { compensate = "its compensation is owed", confirm = "its confirmation is owed" }

---The flags that the next command needs to find the same database and services.
---@param flags Flags
---@param folder string? where this command looked for skald.conf
---@return string? # nil in the REPL
function advice.same_flags(flags, folder)
  if flags.session then return nil end
  local config = folder and folder ~= "." and system.file_kind(folder .. "/skald.conf") and folder
    or flags.config
  local words = {}
  local function add(name, value)
    local has_password = value and (value:find "//[^/]*:.*@" or value:find "password=")
    if value and not has_password then
      words[#words + 1] = (" --%s %s"):format(name, style.quoted(value))
    end
  end
  add("db", flags.db)
  add("server", flags.server)
  add("config", not flags.server and config)
  add("participants", flags.participants)
  for _, service in ipairs(flags.service or {}) do
    add("service", service)
  end
  return table.concat(words)
end

---@param step table
---@return string
local function describe(step)
  if step.child_stuck then
    return ("%s: its child run is stuck. See: skald show %s"):format(step.path, step.child)
  end
  local duty = DUTIES[step.phase]
    or step.detached and "it has not been delivered"
    or step.steers and "it has stopped short, and can go on or be rolled back"
    or "it must be done, since the run can no longer roll back"
  if step.failure.code == "lock_overdue" then
    return "it still waits for its lock. A skip has it go on without."
  end
  if step.failure.code == "signal_overdue" then
    return step.path .. ": it still needs its signal."
  end
  local fate = step.wake_at and "It will be tried again at " .. step.wake_at .. "."
    or "It waits for an operator."
  return ("%s: %s. %s"):format(step.path, duty, fate)
end

---@class Suggestion
---@field when string
---@field verb string
---@field shell string its flags
---@field repl string? its options

---@param letters table[]
---@return Suggestion[]
local function list_suggestions(letters)
  local first = letters[1]
  local retry = { when = "once the cause is mended:", verb = "retry", shell = "" }
  if first.failure.kind == "bug" then
    retry.shell, retry.repl = " --latest", "latest = true"
  end
  local skip = { when = "if it was settled elsewhere:", verb = "skip" }
  skip.shell, skip.repl = ' --reason "..."', 'reason = "..."'
  if letters[2] and not first.child_stuck then
    skip.shell = " --step " .. style.quoted(first.path) .. skip.shell
    skip.repl = ("step = %q, %s"):format(first.path, skip.repl)
  end
  if not (first.phase or first.detached or first.child_stuck or first.steers) then
    skip.shell, skip.repl = skip.shell .. " --data RESULT", skip.repl .. ", data = RESULT"
  end
  local roll_back = first.steers and { when = "to roll it back:", verb = "compensate", shell = "" }
  return { retry, skip, roll_back or nil }
end

---@param run table
---@param letters table[]
---@param same_flags string? nil in the REPL
---@param needs_services boolean?
local function print_next(run, letters, same_flags, needs_services)
  local id = letters[1].child_stuck and letters[1].child or run.id -- a skip is the child's own
  print("\n" .. style.paint("bold", "next"))
  for _, each in ipairs(list_suggestions(letters)) do
    local typed = same_flags and ("skald %s %s%s%s"):format(each.verb, id, each.shell, same_flags)
      or ("%s(%q%s)"):format(each.verb, id, each.repl and ", { " .. each.repl .. " }" or "")
    print(("  %-30s%s"):format(each.when, style.plain(typed)))
  end
  if same_flags and needs_services then
    print "  no server is running, so add --config DIR (the folder of skald.conf), or the --service flags"
  end
end

---Prints nothing unless the run has a dead letter.
---@param run table
---@param same_flags string?
---@param needs_services boolean? the next command would have neither a server nor services
function advice.print(run, same_flags, needs_services)
  local letters, waiting, is_letter = {}, {}, {}
  for _, step in ipairs(run.steps) do
    letters[#letters + 1], is_letter[step.path] =
      step.status == "stuck" and step or nil, step.status == "stuck"
  end
  if not letters[1] then return end
  print("\n" .. style.paint("bold", "owed"))
  for _, step in ipairs(letters) do
    print("  " .. style.plain(describe(step)))
    print("    " .. style.paint("red", views.describe_failure(step.failure)))
  end
  for _, path in ipairs(run.owed or {}) do
    waiting[#waiting + 1] = not is_letter[path] and path or nil
  end
  if waiting[1] then
    print("  still to be compensated after that: " .. style.plain(table.concat(waiting, ", "), 500))
  end
  print_next(run, letters, same_flags, needs_services)
end

return advice

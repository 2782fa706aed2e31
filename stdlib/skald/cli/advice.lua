-- What a person should know and type next when a run is stuck.

local story = require "skald.cli.story"
local style = require "skald.cli.style"
local system = require "skald.system"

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

---@param run table
---@param letters table[]
---@param same_flags string?
---@param needs_services boolean?
local function print_next(run, letters, same_flags, needs_services)
  local has_bug = letters[1].failure.kind == "bug"
  local which = letters[2] and " --step " .. style.quoted(letters[1].path) or ""
  if letters[1].child_stuck then -- a skip or a migration is the child's own
    run, which = { id = letters[1].child }, ""
  end
  if not same_flags then
    local id = ("%q"):format(run.id)
    print(
      ("\n%s\n  once the cause is mended:     retry(%s%s)"):format(
        style.paint("bold", "next"),
        id,
        has_bug and ", { latest = true }" or ""
      )
    )
    print(('  if it was settled elsewhere:  skip(%s, { reason = "..." })'):format(id))
    if letters[1].steers then
      print(("  to roll it back:              compensate(%s)"):format(id))
    end
    return
  end
  local needs_result = not (
    letters[1].phase
    or letters[1].detached
    or letters[1].child_stuck
    or letters[1].steers
  )
  local result = needs_result and " --data RESULT" or ""
  print("\n" .. style.paint("bold", "next"))
  print(
    "  once the cause is mended:     "
      .. style.plain("skald retry " .. run.id .. (has_bug and " --latest" or "") .. same_flags)
  )
  print(
    "  if it was settled elsewhere:  "
      .. style.plain(
        ('skald skip %s%s --reason "..."%s%s'):format(run.id, which, result, same_flags)
      )
  )
  if letters[1].steers then
    print(
      "  to roll it back:              " .. style.plain("skald compensate " .. run.id .. same_flags)
    )
  end
  if needs_services then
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
    print("    " .. style.paint("red", story.describe_failure(step.failure)))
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

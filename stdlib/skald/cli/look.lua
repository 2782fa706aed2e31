-- skald show: one run, on its saga's tree and with its history.

local advice = require "skald.cli.advice"
local json = require "skald.json"
local session = require "skald.cli.session"
local story = require "skald.toolkit.story"
local style = require "skald.toolkit.style"
local tree = require "skald.cli.tree"
local views = require "skald.toolkit.views"

local command = {}

local FIRST_LINES, LAST_LINES = 50, 150 -- of a long history

---@param run table
---@param holder string? of its lock
local function print_summary(run, holder)
  print(("%s %s  %s"):format(style.paint("bold", run.saga), run.id, story.ending(run)))
  local failure, rows = views.present(run.failure), {}
  for _, row in ipairs {
    { "key", views.present(run.key) },
    { "parent", run.parent and ("%s, as its step %s"):format(run.parent.id, run.parent.step) },
    {
      "lock",
      run.lock
        and run.lock.value .. (run.lock.held and "" or (", which run %s holds"):format(holder)),
    },
    { "labels", run.labels and json.encode(run.labels) },
    { "trace", run.trace_id },
    { "version", run.version },
    { "started", run.created_at },
    { "input", json.encode(run.input) },
    { "output", run.output ~= json.null and json.encode(run.output) },
    { "details", run.details and json.encode(run.details) },
    { "failure", failure and views.describe_run_failure(failure) },
  } do
    if row[2] then rows[#rows + 1] = { { "dim", row[1] }, style.plain(row[2], 2000) } end
  end
  style.print_table(rows, "  ")
end

---A run must be seen even if its version no longer loads, and then its steps are only listed.
---@param client Session
---@param run table
---@return saga.Shape
local function shape_of(client, run)
  local loaded, shape = pcall(client.get, client, "/v1/versions/" .. run.version .. "/graph")
  if loaded then return shape end
  local listed = {}
  for _, step in ipairs(run.steps) do
    listed[#listed + 1] = not tree.HAVE_NO_NODE[step.path] and { name = step.path, saga = "child" }
      or nil
  end
  return { children = listed }
end

---@param events table[]
---@param whole boolean?
local function print_history(events, whole)
  print("\n" .. style.paint("bold", "history"))
  local told, lines = story.new(), {}
  for _, event in ipairs(events) do
    for _, line in ipairs(told:tell(event)) do
      lines[#lines + 1] = ("  %s  %s"):format(style.paint("dim", event.at:sub(12, 23)), line)
    end
  end
  local first = whole and #lines or FIRST_LINES
  style.print_ends(lines, first, LAST_LINES, "  %d more lines; --all shows them")
end

---@param flags Flags
---@param name string
function command.show(flags, name)
  local client <close> = session.open(flags)
  local path = "/v1/runs/" .. client:find_run(name)
  local run, as_json = client:get(path)
  if flags.json then
    style.print_json(as_json)
    return
  end
  print_summary(run, run.lock and client:get(path .. "/lock").holder)
  local events = client:events_of(run.id)
  print("\n" .. style.paint("bold", "steps"))
  tree.print_progress(shape_of(client, run), run, events)
  print_history(events, flags.all)
  advice.print(
    run,
    advice.same_flags(flags),
    not (client:has_server() or flags.service or flags.participants)
  )
  return 0, run
end

return command

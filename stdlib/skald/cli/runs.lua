-- skald runs: a table of the newest, all of a stretch of time as an export, or changes as they come.

local arguments = require "skald.cli.arguments"
local exit = require "skald.toolkit.exit"
local exports = require "skald.cli.exports"
local json = require "skald.json"
local names = require "skald.names"
local session = require "skald.cli.session"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"
local views = require "skald.toolkit.views"

local command = {}

local LARGEST_PAGE, POLL_MS = 1000, 200

---@param flags Flags
---@param name string
---@return string? # as the API takes it
local function time_of(flags, name)
  local given = flags[name]
  if not given or text.time(given) then return given end
  local ago = given:find "%a$" and text.duration(given)
    or exit.usage(
      "--%s takes a date, a time such as 2027-01-02T08:00:00+01:00, or how long ago, such as 24h; not '%s'",
      name,
      given
    )
  return os.date("!%Y-%m-%dT%H:%M:%SZ", math.max(text.now() - ago, 0) // 1000) --[[@as string]]
end

---@param flags Flags
---@return table<string, string>
local function query_of(flags)
  local since, before = time_of(flags, "since"), time_of(flags, "until")
  if since and before and text.time(since) > text.time(before) then
    exit.usage "--since is later than --until"
  end
  return {
    saga = flags.saga,
    status = flags.status,
    key = flags.key,
    label = flags.label,
    slow = flags.slow and "true",
    since = since,
    ["until"] = before,
    after = flags.after,
  }
end

---@param client Session
---@param query table<string, string>
---@param wanted integer
---@param take fun(runs: table[]) each page
---@return any next as the API gives it
local function page_through(client, query, wanted, take)
  repeat
    query.limit = tostring(math.min(wanted, LARGEST_PAGE))
    local page = client:get("/v1/runs", query)
    take(page.runs)
    query.after, wanted = page.next, wanted - #page.runs
  until query.after == json.null or wanted == 0
  return query.after
end

---What holds a run up, or else why it is rolling back.
---@param run table
---@return string?
local function trouble_of(run)
  for _, step in ipairs(run.steps or {}) do
    if step.status == "stuck" then
      return step.path .. ": " .. views.describe_failure(step.failure)
    end
  end
  return views.present(run.failure) and views.describe_run_failure(run.failure)
end

---@param run table
---@return Cell
local function status_of(run)
  return { style.STATUS_COLOURS[run.status], run.status .. (run.slow and " (slow)" or "") }
end

---@param runs table[]
local function print_runs(runs)
  local rows = { style.heading("ID", "SAGA", "STATUS", "KEY", "STARTED", "FAILURE") }
  for i, run in ipairs(runs) do
    local trouble = trouble_of(run)
    rows[i + 1] = {
      run.id,
      run.saga,
      status_of(run),
      style.plain(views.present(run.key) or "-", 40),
      style.time(run.created_at),
      trouble and style.plain(trouble, 60),
    }
  end
  style.print_table(rows)
end

---@param flags Flags
---@return table[]
local function list(flags)
  local query, wanted = query_of(flags), arguments.count(flags, "limit", 1) or 50
  local client <close> = session.open(flags)
  local runs = json.array()
  local next_id = page_through(
    client,
    query,
    wanted,
    function(page) table.move(page, 1, #page, #runs + 1, runs) end
  )
  if flags.json then
    style.print_json(json.encode { runs = runs, next = next_id })
  elseif not runs[1] then
    print "no runs"
  else
    print_runs(runs)
    if next_id ~= json.null then
      print(style.paint("dim", "there are more: --after " .. next_id))
    end
  end
  return runs
end

---@param flags Flags
local function export(flags)
  local format = exports[flags.format]
    or exit.usage("unknown --format '%s'%s", flags.format, names.hint(flags.format, exports))
  if flags.json then exit.usage "give --format or --json, not both" end
  local query, wanted = query_of(flags), arguments.count(flags, "limit", 1) or math.maxinteger
  local client <close> = session.open(flags)
  local heading = format.heading
  page_through(client, query, wanted, function(page)
    local lines = { heading }
    for _, run in ipairs(page) do
      lines[#lines + 1] = format.line(run)
    end
    local written, problem = io.stdout:write(table.concat(lines))
    if written then
      written, problem = io.stdout:flush()
    end
    if not written then exit.with(exit.TROUBLE, "the export is not whole: %s", problem) end
    heading = nil
  end)
end

---@param change table
---@return string
local function describe_change(change)
  local parts = {
    style.paint("dim", change.at:sub(12, 23)),
    change.id,
    style.paint("bold", change.saga),
    style.paint(table.unpack(status_of(change))),
  }
  parts[#parts + 1] = views.present(change.key) and style.plain(change.key, 40)
  parts[#parts + 1] = trouble_of(change) and style.plain(trouble_of(change), 100)
  return table.concat(parts, "  ")
end

---@param flags Flags
---@param change table
---@return boolean
local function is_wanted(flags, change)
  for _, name in ipairs { "saga", "status", "key", "slow" } do
    if flags[name] and flags[name] ~= change[name] then return false end
  end
  return true
end

---Each server of a shared database has a feed of its own.
---@param client Session
---@param cursors table<string, integer> by node; it moves them on
---@return table[] # oldest first
local function read_changes(client, cursors)
  local servers, changes = client:servers(), {}
  for _, node in ipairs(servers[1] and servers or { { id = "" } }) do
    local query = { node = node.id, after = cursors[node.id] and tostring(cursors[node.id]) }
    local is_read, page = pcall(client.get, client, "/v1/changes", query)
    if not is_read and (node.id == "" or page.status ~= exit.TROUBLE) then error(page, 0) end
    if is_read then
      cursors[node.id] = page.next
      table.move(page.changes, 1, #page.changes, #changes + 1, changes)
      if page.missed > 0 then
        style.complain(style.count(page.missed, "change") .. " went by unseen")
      end
    end
  end
  local places = {}
  for place, change in ipairs(changes) do
    places[change] = place
  end
  table.sort(
    changes,
    function(a, b) return a.at < b.at or a.at == b.at and places[a] < places[b] end
  )
  return changes
end

---@param flags Flags
local function follow(flags)
  for _, name in ipairs { "label", "since", "until", "after", "limit" } do
    if flags[name] then
      exit.usage("--follow shows what happens from now on, so it takes no --%s", name)
    end
  end
  if flags.format and flags.format ~= "jsonl" then
    exit.usage "--follow takes only --format jsonl"
  end
  local client <close> = session.open(flags)
  client:get("/v1/runs", { status = flags.status, limit = "1" }) -- which refuses a misspelt status
  if not flags.session then system.catch_signals() end
  local cursors = {}
  read_changes(client, cursors)
  style.complain "following runs as their statuses change; Ctrl-C stops"
  while not system.await_signal(POLL_MS) do
    client:tick()
    for _, change in ipairs(read_changes(client, cursors)) do
      local line = is_wanted(flags, change)
        and (
          (flags.json or flags.format) and exports.jsonl.line(change)
          or describe_change(change) .. "\n"
        )
      if line and not (io.stdout:write(line) and io.stdout:flush()) then return end
    end
  end
end

---@param flags Flags
function command.runs(flags)
  if flags.follow then return follow(flags) end
  if flags.format then return export(flags) end
  return 0, list(flags)
end

return command

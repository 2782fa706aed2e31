-- The commands that act on one run or one service.

local exit = require "skald.toolkit.exit"
local follow = require "skald.cli.follow"
local json = require "skald.json"
local options = require "skald.options"
local session = require "skald.cli.session"
local style = require "skald.toolkit.style"
local target = require "skald.cli.target"
local url = require "skald.url"
local views = require "skald.toolkit.views"

local command = {}

local PATIENCE_MS = 10000

---@param flags Flags
---@return any
local function read_data(flags)
  if not flags.data then return nil end
  local data, problem = json.decode(flags.data)
  if problem then exit.usage("--data is not valid JSON: %s", problem) end
  return data
end

---@param run table
---@return integer status
---@return table run
local function conclude(run)
  for _, step in ipairs(run.steps) do
    if step.status == "stuck" then return exit.STUCK, run end
  end
  return 0, run
end

---With no server, nothing else would drive the runs above a child that goes on.
---@param client Session
---@param id string
---@return Following[]
local function list_parents(client, id)
  local parents = {}
  local parent = not client:has_server() and client:get("/v1/runs/" .. id).parent
  while parent do
    parents[#parents + 1] =
      { id = parent.id, seen = #client:events_of(parent.id), patience = PATIENCE_MS, aside = true }
    parent = client:get("/v1/runs/" .. parent.id).parent
  end
  return parents
end

---@param client Session
---@param what Following
---@param deed function
---@return integer status
---@return table run
local function act_and_follow(client, what, deed)
  local parents = list_parents(client, what.id)
  deed()
  local run = follow(client, what)
  local below = run
  for _, parent in ipairs(parents) do
    if not views.present(below.ended_at) then break end
    if not client.flags.json then
      print("\n" .. style.paint("bold", "its parent") .. " " .. style.paint("dim", parent.id))
    end
    parent.ended_child = below.id
    below = follow(client, parent)
  end
  return conclude(run)
end

---@param flags Flags
---@param name string
---@param signal string
---@param payload string?
---@return integer
function command.signal(flags, name, signal, payload)
  local client <close> = session.open_to_act(flags)
  local id = client:find_run(name)
  local what = { id = id, seen = #client:events_of(id), patience = PATIENCE_MS, brief = true }
  return act_and_follow(client, what, function() client:signal(id, signal, payload or "{}") end)
end

for _, action in ipairs { "retry", "skip", "cancel", "compensate" } do
  ---@param flags Flags
  ---@param name string
  ---@return integer
  command[action] = function(flags, name)
    if action == "skip" and not flags.reason then
      exit.usage "skip needs a --reason, which goes into the run's journal"
    end
    local fields = { step = flags.step, data = read_data(flags) }
    local client <close> = session.open_to_act(flags)
    local id = client:find_run(name)
    local journal = client:get("/v1/runs/" .. id .. "/journal")
    -- With no server, nothing else would drive a run that is only under way.
    local only_resumes = action == "retry"
      and not client:has_server()
      and not journal.quiet
      and journal.status ~= "stuck"
    if flags.latest then
      fields = options.merge(fields, target.of(client, (client:get("/v1/runs/" .. id))))
    end
    local what =
      { id = id, seen = #journal.events, patience = PATIENCE_MS, thorough = action == "retry" }
    return act_and_follow(client, what, function()
      if flags.latest or not only_resumes then
        client:act(("/v1/runs/%s/%s"):format(id, action), fields)
      end
    end)
  end
end

---@param services table[]
local function print_services(services)
  local rows = { style.heading("SERVICE", "STATUS", "NOTE") }
  for i, service in ipairs(services) do
    local pause, failures = service.pause, service.failures_in_a_row
    local reason = pause and views.present(pause.reason)
    local note = pause
        and ("by %s at %s%s"):format(pause.by, pause.at, reason and ": " .. reason or "")
      or failures > 0 and style.count(failures, "failure") .. " in a row"
    rows[i + 1] = { service.name, style.status(service.status), note or nil }
  end
  style.print_table(rows)
end

---@param flags Flags
function command.services(flags)
  local client <close> = session.open(flags)
  local answer, as_json = client:get "/v1/services"
  if flags.json then
    style.print_json(as_json)
  elseif answer.services[1] then
    print_services(answer.services)
  else
    print(client:has_server() and "no services" or "no server is running, and no service is paused")
  end
  return 0, answer.services
end

for action, outcome in pairs { pause = "is paused: its calls are held", resume = "is not paused" } do
  ---@param flags Flags
  ---@param name string
  command[action] = function(flags, name)
    local client <close> = session.open(flags)
    local _, as_json = client:act(("/v1/services/%s/%s"):format(url.escape(name), action))
    local doubt = client:has_server() and "" or " (no server is running to check that name)"
    io.write(
      flags.json and as_json or ("service '%s' %s%s\n"):format(style.plain(name), outcome, doubt)
    )
  end
end

return command

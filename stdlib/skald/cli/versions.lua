-- The commands on versions: reload, deploy, versions, rollback and migrate.

local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local requests = require "skald.toolkit.requests"
local scripts = require "skald.toolkit.scripts"
local session = require "skald.cli.session"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local target = require "skald.cli.target"
local url = require "skald.url"
local views = require "skald.toolkit.views"

local command = {}

local LIVE_STATUSES = { "stuck", "waiting", "compensating", "running" }

---@param flags Flags
---@param answer any
---@param lines string[]
---@return integer
---@return any
local function report(flags, answer, lines)
  for _, line in ipairs(flags.json and { json.encode(answer) } or lines) do
    print(flags.json and line or style.plain(line))
  end
  return 0, answer
end

---@param saga { name: string, version: string }
---@return string
local function now_current(saga)
  return ("saga '%s' is now version %s"):format(saga.name, saga.version)
end

---@param flags Flags
function command.reload(flags)
  local client <close> = session.open(flags)
  local answer, lines = client:request { method = "POST", target = "/v1/reload" }, {}
  for i, saga in ipairs(answer.deployed) do
    lines[i] = now_current(saga)
  end
  for _, name in ipairs(answer.retired) do
    lines[#lines + 1] = ("saga '%s' takes no new runs"):format(name)
  end
  table.move(answer.notes or {}, 1, #(answer.notes or {}), #lines + 1, lines)
  return report(flags, answer, lines[1] and lines or { "everything is up to date" })
end

---@param flags Flags
---@param path string
function command.deploy(flags, path)
  local client <close> = session.open(flags)
  if not client:has_server() then
    exit.usage "no server is running to deploy to; name one with --server"
  end
  local found = scripts.require_sound(scripts.load_sagas(path, client.settings.limits))
  local deployed = json.array()
  for i, script in ipairs(found) do
    deployed[i] = client:request(requests.deploy(script))
    if not flags.json then print(style.plain(now_current(deployed[i]))) end
  end
  return report(flags, { deployed = deployed }, {})
end

---@param flags Flags
---@param saga string
---@param version string?
function command.rollback(flags, saga, version)
  local client <close> = session.open(flags)
  local answer =
    client:act(("/v1/sagas/%s/rollback"):format(url.escape(saga)), { version = version })
  return report(
    flags,
    answer,
    { now_current(answer) .. ", until its file changes or another is deployed" }
  )
end

-- Listing and comparing

---@param content string?
---@return string path
local function write_temporary(content)
  local path = os.tmpname()
  local file <close> = assert(io.open(path, "wb"))
  file:write(content or "")
  return path
end

---@param name string
---@param old string?
---@param new string?
local function print_file_diff(name, old, new)
  local COLOURS = { ["+"] = "green", ["-"] = "red", ["@"] = "cyan" }
  local before, after = write_temporary(old), write_temporary(new)
  local differences <close> =
    assert(io.popen(("diff -au %s %s | tail -n +3"):format(before, after)))
  print(style.paint("bold", name))
  for line in differences:lines() do
    print(style.paint(COLOURS[line:sub(1, 1)], (line:gsub("\t", "    "))))
  end
  os.remove(before)
  os.remove(after)
end

---By default, from the version before the current one to that.
---@param client Session
---@param versions table[]
---@param old string?
---@param new string?
local function print_diff(client, versions, old, new)
  for _, version in ipairs(versions) do
    if version.current then
      old, new = old or version.replaced, new or version.version
    end
  end
  if not (old and new) then exit.usage "there is no earlier version to compare with" end
  local before, after =
    client:get("/v1/versions/" .. url.escape(old)), client:get("/v1/versions/" .. url.escape(new))
  print(("from %s to %s"):format(old, new))
  for _, name in ipairs(names.sorted(options.merge(before.files, after.files))) do
    if before.files[name] ~= after.files[name] then
      print_file_diff(name, before.files[name], after.files[name])
    end
  end
end

---@param versions table[]
local function print_versions(versions)
  local rows = { style.heading("SAGA", "VERSION", "DEPLOYED", "LIVE RUNS", "") }
  for i, version in ipairs(versions) do
    local deployed = views.present(version.deployed_at)
    local differs = version.file and version.file_version ~= version.version
    local note = version.current
      and {
        "green",
        differs and ("current; %s has %s"):format(version.file, version.file_version) or "current",
      }
    rows[i + 1] = {
      version.name,
      version.version,
      deployed and style.time(deployed) or "never",
      tostring(version.live_runs),
      note or nil,
    }
  end
  style.print_table(rows)
end

---@param flags Flags
---@param saga string?
---@param old string?
---@param new string?
function command.versions(flags, saga, old, new)
  if (flags.diff and not saga) or (old and not flags.diff) then
    exit.usage "to compare versions: skald versions SAGA [OLD] [NEW] --diff"
  end
  if flags.diff and flags.json then exit.usage "--diff prints text; leave out --json" end
  local client <close> = session.open(flags)
  local versions = json.array()
  for _, each in ipairs(saga and { { name = saga } } or client:get("/v1/sagas").sagas) do
    local own = client:get(("/v1/sagas/%s/versions"):format(url.escape(each.name))).versions
    table.move(own, 1, #own, #versions + 1, versions)
  end
  if flags.diff then return 0, print_diff(client, versions, old, new) end
  if versions[1] and not flags.json then print_versions(versions) end
  return report(
    flags,
    { versions = versions },
    versions[1] and {} or { "no saga has been deployed" }
  ),
    versions
end

-- Migrating

---@param client Session
---@param flags Flags
---@return { id: string, version: string }[]
local function list_matching(client, flags)
  local matching, seen = {}, {}
  for _, status in ipairs(flags.status and { flags.status } or LIVE_STATUSES) do
    local after
    repeat
      local page = client:get(
        "/v1/runs",
        { saga = flags.saga, status = status, limit = "1000", after = after }
      )
      for _, run in ipairs(page.runs) do
        if not seen[run.id] and run.version == (flags.from or run.version) then
          matching[#matching + 1], seen[run.id] = { id = run.id, version = run.version }, true
        end
      end
      after = views.present(page.next)
    until not after
  end
  -- This stops the command if there is no such saga.
  if not matching[1] then client:get(("/v1/sagas/%s/versions"):format(url.escape(flags.saga))) end
  return matching
end

---@param client Session
---@param run { id: string, version: string }
---@param fields table
---@return { id: string, from: string, to: string?, refused: string? }
local function migrate_one(client, run, fields)
  local taken, answer = pcall(client.act, client, "/v1/runs/" .. run.id .. "/migrate", fields)
  if taken then
    return { id = run.id, from = run.version, to = not fields.dry_run and answer.version or nil }
  end
  if type(answer) ~= "table" or answer.code ~= "wrong_state" then error(answer, 0) end
  return { id = run.id, from = run.version, refused = answer.message }
end

---@param result table
---@return string
local function describe_migration(result)
  if result.refused then return "refused: " .. result.refused end
  if not result.to then return "can move" end
  return result.to == result.from and "is on that version already"
    or ("moved from %s to %s"):format(result.from, result.to)
end

---@param flags Flags
---@param name string?
function command.migrate(flags, name)
  if not name and not flags.saga then
    exit.usage "name a run, or with --saga all the runs of a saga"
  end
  if name and (flags.from or flags.status) then
    exit.usage "--from and --status choose among the runs of --saga; leave them out, or the run"
  end
  local client <close> = session.open_to_act(flags)
  local one = name and client:get("/v1/runs/" .. client:find_run(name))
  local fields =
    options.merge(target.of(client, one or { saga = flags.saga }), { dry_run = flags["dry-run"] })
  local results, refused = json.array(), 0
  for i, run in ipairs(one and { one } or list_matching(client, flags)) do
    if system.await_signal(0) then exit.with(130, "stopped after %s", style.count(i - 1, "run")) end
    results[i] = migrate_one(client, run, fields)
    refused = refused + (results[i].refused and 1 or 0)
    if one and refused > 0 and not flags.json then exit.usage("%s", results[i].refused) end
    if not flags.json then print(run.id .. "  " .. style.plain(describe_migration(results[i]))) end
  end
  local summary = ("%s, %d refused%s"):format(
    style.count(#results, "run"),
    refused,
    fields.dry_run and "; nothing was changed" or ""
  )
  report(flags, { runs = results }, one and {} or { summary })
  return refused > 0 and exit.USAGE or 0, results
end

return command

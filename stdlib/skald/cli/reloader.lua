-- Keeps a server in step with its folder. It runs on the command's own thread, off the engine's loop.
--
-- It compares the files' signatures a few dozen times a second, which works the same for every way
-- of saving, checking out or swapping a folder, and reloads once they have stopped changing. The
-- store remembers what each file last held, so a rollback or a deploy holds until that changes.
--
-- A node of a shared database may have an older folder than the others. So it acts only on what it
-- sees change in its own, and at its start on versions that have never been deployed.

local databases = require "skald.cli.databases"
local exit = require "skald.cli.exit"
local hook_loader = require "skald.cli.hook_loader"
local json = require "skald.json"
local names = require "skald.names"
local scripts = require "skald.cli.scripts"
local session = require "skald.cli.session"
local settings = require "skald.cli.settings"
local system = require "skald.system"
local take_snapshot = require "skald.cli.snapshot"
local text = require "skald.text"
local url = require "skald.url"

local reloader = {}

reloader.TICK_MS = 25
local REST_PER_LOOK, LONGEST_REST_MS = 50, 250 -- a large folder is looked at less often
local SETTLE_MS = 40
local SETTLE_AFTER_REMOVAL_MS = 150 -- a save or a checkout may be about to bring the file back

---@class Reloader
---@field own Hosting
---@field client Session
---@field folder string?
---@field hooks HookLoader
---@field loaded table<string, { script: Script, signature: string, machines: string? }> by path
---@field conf_signature string?
---@field conf_problem string?
---@field applied string? the folder's signature at the last reload
---@field seen string? and at the last tick
---@field seen_at integer
---@field looked_at integer
---@field rest integer milliseconds until the next look
---@field held table<string, string>? for such a node, by saga: the version that its file last held
---@field held_back table<string, string> likewise, where that was left undeployed at its start
---@field has_started boolean?
---@field reported table<string, boolean> problems that have been logged
local Reloader = {}
Reloader.__index = Reloader

---@param problem any
---@return string
local function message_of(problem)
  return type(problem) == "table" and problem.message or error(problem, 0)
end

---@param self Reloader
---@param snapshot Snapshot
local function reload_conf(self, snapshot)
  if snapshot.conf == self.conf_signature then return end
  local taken, result = pcall(
    function() return self.own:reconfigure(settings.load(self.client.flags, self.folder)) end
  )
  self.conf_signature, self.conf_problem = snapshot.conf, not taken and message_of(result) or nil
  if not taken then return end
  text.log("INFO", "skald.conf is reloaded")
  if result[1] then
    text.log("WARN", table.concat(result, ", ") .. ": a change takes effect at the next start")
  end
end

---@param self Reloader
---@param snapshot Snapshot
---@param spares_broken boolean? leaves those that were broken as they were
---@return Script[]
local function load_changed(self, snapshot, spares_broken)
  local found, loaded = {}, {}
  for i, path in ipairs(snapshot.paths) do
    local signature, before = snapshot.signatures[path] .. snapshot.lib, self.loaded[path]
    local is_same = before
      and before.signature == signature
      and (before.machines or snapshot.machines) == snapshot.machines
    local stays = is_same or before and spares_broken and before.script.problem
    loaded[path] = stays and before
      or { script = scripts.load("saga", path, self.own.settings.limits), signature = signature }
    found[i] = loaded[path].script
    local calls_others = path:find "%.json$"
      and (found[i].problem or found[i].bundle:find "StateMachineName")
    if calls_others and not stays then loaded[path].machines = snapshot.machines end
  end
  self.loaded = loaded
  return found
end

---One script for each saga. A copy of a file does not take the saga from its original.
---@param found Script[]
---@param current table<string, table>
---@param problems string[]
---@return table<string, Script>
local function choose(found, current, problems)
  local chosen = {}
  for _, script in ipairs(found) do
    local rival = chosen[script.name]
    if script.problem then
      problems[#problems + 1] = script.problem
    elseif rival then
      local is_original = current[script.name]
        and current[script.name].file == scripts.file_of(script)
      chosen[script.name] = is_original and script or rival
      problems[#problems + 1] =
        scripts.describe_duplicate("saga", is_original and rival or script, chosen[script.name])
    else
      chosen[script.name] = script
    end
  end
  return chosen
end

---@param self Reloader
---@param record table
---@return string version
local function reinstate(self, record)
  local target = ("/v1/sagas/%s/rollback"):format(url.escape(record.name))
  return self.client:act(target, { version = record.version }).version
end

---@param script Script
---@return string
local function version_of(script) return text.digest(script.bundle):sub(1, 16) end

---@param self Reloader
---@param record table
---@param version string
---@return boolean
local function is_old_news(self, record, version)
  if not self.held or self.has_started then return (self.held or {})[record.name] == version end
  for _, each in
    ipairs(self.client:get(("/v1/sagas/%s/versions"):format(url.escape(record.name))).versions)
  do
    if each.version == version and each.deployed_at ~= json.null then
      self.held_back[record.name] = not each.current and version or nil
      return not each.current
    end
  end
  return false
end

---@param self Reloader
---@param script Script
---@param record table?
---@return string? version if it has deployed one
local function deploy_if_changed(self, script, record)
  local file, version = scripts.file_of(script), version_of(script)
  if record and is_old_news(self, record, version) then return nil end
  if record and record.file == file and record.file_version == version then
    return record.retired and reinstate(self, record) or nil
  end
  local lacking = self.own:find_unknown_service(script)
  if lacking and record and not record.retired then exit.usage("%s", lacking) end -- the old version can at least start
  local target = ("/v1/sagas/%s?file=%s"):format(url.escape(script.name), url.escape(file))
  self.client:request { method = "PUT", target = target, body = script.bundle }
  return version
end

---@class Reload
---@field deployed { name: string, version: string }[]
---@field retired string[]
---@field refused table<string, string> by saga: why its file is not deployed
---@field problems string[]

---@param problem string?
---@return Reload
local function new_reload(problem)
  return { deployed = json.array(), retired = json.array(), refused = {}, problems = { problem } }
end

---Retires a saga that no sound script declares, unless its file is there and broken.
---@param self Reloader
---@param record table
---@param reload Reload
local function settle_unclaimed(self, record, reload)
  if not record.file or self.held and not self.held[record.name] then return end
  local entry = self.loaded[self.folder .. "/" .. record.file]
  if not record.retired then
    reload.refused[record.name] = entry and entry.script.problem
    if reload.refused[record.name] then return end
    self.client:request { method = "DELETE", target = "/v1/sagas/" .. url.escape(record.name) }
    table.insert(reload.retired, record.name)
  end
  if self.held then self.held[record.name] = nil end
end

---@param self Reloader
---@param found Script[]
---@param reload Reload
---@return boolean stored
local function deploy_all(self, found, reload)
  local current, stored = {}, true
  reload.refused, reload.problems = {}, { self.conf_problem }
  for _, record in ipairs(self.client:get("/v1/sagas", { retired = "true" }).sagas) do
    current[record.name] = record
  end
  local chosen = choose(found, current, reload.problems)
  for _, name in ipairs(names.sorted(chosen)) do
    local worked, result = pcall(deploy_if_changed, self, chosen[name], current[name])
    if worked and self.held then self.held[name] = version_of(chosen[name]) end
    if not worked then
      stored, reload.refused[name] = stored and result.status ~= exit.TROUBLE, message_of(result)
      table.insert(reload.problems, reload.refused[name])
    elseif result then
      table.insert(reload.deployed, { name = name, version = result })
    end
  end
  for _, name in ipairs(names.sorted(current)) do
    if not chosen[name] then settle_unclaimed(self, current[name], reload) end
  end
  return stored
end

---A file that was broken may be endless, so the others are deployed before it is tried again.
---@param self Reloader
---@param snapshot Snapshot
---@return Reload
local function apply(self, snapshot)
  reload_conf(self, snapshot)
  local reload = new_reload()
  local stored = deploy_all(self, load_changed(self, snapshot, true), reload)
  if reload.problems[1] then stored = deploy_all(self, load_changed(self, snapshot), reload) end
  for _, problem in ipairs(self.hooks:update(snapshot.hooks)) do
    table.insert(reload.problems, problem)
  end
  self.applied, self.seen = stored and snapshot.whole or nil, nil -- else it is tried again
  return reload
end

---@param self Reloader
---@param problems string[]
local function report(self, problems)
  local reported = {}
  for _, problem in ipairs(problems) do
    if not self.reported[problem] then text.log("ERROR", "not reloaded: " .. problem) end
    reported[problem] = true
  end
  if next(self.reported) and not next(reported) then
    text.log("INFO", "every file is sound again")
  end
  self.reported = reported
end

---@param self Reloader
---@return Reload
local function reload_now(self)
  local worked, reload = pcall(
    function() return apply(self, take_snapshot(self.folder, self.own.settings.files)) end
  )
  if not worked then reload = new_reload(message_of(reload)) end
  for _, saga in ipairs(reload.deployed) do
    text.log("INFO", ("saga '%s' is now version %s"):format(saga.name, saga.version))
  end
  for _, name in ipairs(reload.retired) do
    text.log("INFO", ("saga '%s' has no file, and takes no new runs"):format(name))
  end
  report(self, reload.problems)
  self.own.host:request {
    method = "POST",
    target = "/v1/reload/count" .. (reload.problems[1] and "?failed=true" or ""),
  }
  return reload
end

---@param self Reloader
---@return string[]
local function describe_held_back(self)
  local lines = json.array()
  local is_read, page = pcall(self.client.get, self.client, "/v1/sagas", { retired = "true" })
  for _, saga in ipairs(is_read and page.sagas or {}) do
    local version = self.held_back[saga.name]
    if
      version
      and version == self.held[saga.name]
      and (saga.retired or version ~= saga.version)
    then
      lines[#lines + 1] = ("saga '%s' stays as it is, since its file here has been deployed before; to go back to that: skald rollback %s %s"):format(
        saga.name,
        saga.name,
        version
      )
    end
  end
  return lines
end

---Reads every file again, and answers as POST /v1/reload does.
---@return integer status
---@return string body
function Reloader:reload_all()
  for _, entry in pairs(self.loaded) do
    entry.signature = ""
  end
  local reload = self.folder and reload_now(self) or new_reload()
  local answer = { deployed = reload.deployed, retired = reload.retired }
  answer.notes = not reload.problems[1] and next(self.held_back) and describe_held_back(self) or nil
  if not reload.problems[1] then return 200, json.encode(answer) end
  answer.status, answer.title, answer.code = 422, "Unprocessable Content", "bad_script"
  answer.refused = {}
  for name, problem in pairs(reload.refused) do
    answer.refused[name] = text.mend(problem)
  end
  answer.detail = text.mend(table.concat(reload.problems, "\n"))
  return 422, json.encode(answer)
end

---@param self Reloader
---@return boolean
local function has_settled(self)
  local began = text.now()
  if math.abs(began - self.looked_at) < self.rest then return false end
  local listed, snapshot = pcall(take_snapshot, self.folder, self.own.settings.files)
  self.looked_at, self.rest =
    began, math.min(math.max(text.now() - began - 1, 0) * REST_PER_LOOK, LONGEST_REST_MS)
  if not listed or snapshot.whole == self.applied then return false end -- a folder that is being swapped
  if snapshot.whole ~= self.seen then
    self.seen, self.seen_at = snapshot.whole, text.now()
  end
  local patience = SETTLE_MS
  for path in pairs(self.loaded) do
    patience = snapshot.signatures[path] and patience or SETTLE_AFTER_REMOVAL_MS
  end
  return math.abs(text.now() - self.seen_at) >= patience
end

---Call it every TICK_MS, and after a SIGHUP.
function Reloader:tick()
  if system.take_hangup() then
    self.client:request { method = "POST", target = "/v1/reload/begin" }
    local status, body = self:reload_all()
    self.client:request { method = "POST", target = "/v1/reload/end?status=" .. status, body = body }
  elseif self.folder and has_settled(self) then
    reload_now(self)
  end
end

---Deploys the folder, and loads the stored versions that are current without a sound file.
---@return table[] sagas
function Reloader:start()
  local reload = self.folder and apply(self, take_snapshot(self.folder, self.own.settings.files))
    or new_reload()
  self.client:request { method = "POST", target = "/v1/catch-up" }
  self.has_started = true
  for _, line in ipairs(describe_held_back(self)) do
    text.log("WARN", line)
  end
  report(self, reload.problems)
  return self.client:get("/v1/sagas").sagas
end

---Gives the folder a trial load. It needs the host only from `start` on.
---@param own Hosting
---@param flags Flags
---@param folder string?
---@return Reloader
---@return Script[]
function reloader.new(own, flags, folder)
  local self = {
    own = own,
    client = session.of(own, flags),
    loaded = {},
    reported = {},
    held_back = {},
    seen_at = 0,
    looked_at = 0,
    rest = 0,
  }
  setmetatable(self, Reloader).hooks = hook_loader.new(own)
  self.held = databases.is_shared(own.database) and {} or nil
  if not folder then return self, {} end
  self.folder = folder:gsub("/+$", "")
  local snapshot = take_snapshot(folder, own.settings.files)
  self.conf_signature = snapshot.conf
  return self, load_changed(self, snapshot)
end

return reloader

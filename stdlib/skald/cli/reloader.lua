-- Keeps a server in step with its folder. It runs on the command's own thread, off the engine's loop.
--
-- It compares the files' signatures a few dozen times a second, which works the same for every way
-- of saving, checking out or swapping a folder, and reloads once they have stopped changing.

local deployer = require "skald.cli.deployer"
local exit = require "skald.toolkit.exit"
local hook_loader = require "skald.cli.hook_loader"
local json = require "skald.json"
local names = require "skald.names"
local scripts = require "skald.toolkit.scripts"
local session = require "skald.cli.session"
local settings = require "skald.toolkit.settings"
local system = require "skald.system"
local take_snapshot = require "skald.cli.snapshot"
local text = require "skald.text"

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
---@field needs_restart string? says which settings do
---@field rereads boolean? the reload under way trusts no signature
---@field applied string? the folder's signature at the last reload
---@field seen string? and at the last tick
---@field seen_at integer
---@field looked_at integer
---@field rest integer milliseconds until the next look
---@field deployer Deployer
---@field reported table<string, boolean> problems that have been logged
local Reloader = {}
Reloader.__index = Reloader

---@param self Reloader
---@param snapshot Snapshot
local function reload_conf(self, snapshot)
  -- A broken one may have lacked a file, which no signature covers.
  if snapshot.conf == self.conf_signature and not (self.rereads and self.conf_problem) then
    return
  end
  local taken, result = pcall(
    function() return self.own:reconfigure(settings.load(self.client.flags, self.folder)) end
  )
  self.conf_signature, self.conf_problem =
    snapshot.conf, not taken and exit.message_of(result) or nil
  if not taken then return end
  text.log("INFO", "skald.conf is reloaded")
  self.needs_restart = result[1]
    and table.concat(result, ", ") .. ": a change takes effect at the next start"
  if self.needs_restart then text.log("WARN", self.needs_restart) end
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
      and not self.rereads
      and before.signature == signature
      and (before.machines or snapshot.machines) == snapshot.machines
    local stays = is_same or before and spares_broken and before.script.problem
    loaded[path] = stays and before
      or { script = scripts.load("saga", path, self.own.settings.limits), signature = signature }
    found[i] = loaded[path].script
    local calls_others = names.is_json(path)
      and (found[i].problem or found[i].bundle:find "StateMachineName")
    if calls_others and not stays then loaded[path].machines = snapshot.machines end
  end
  self.loaded = loaded
  return found
end

---A file that was broken may be endless, so the others are deployed before it is tried again.
---@param self Reloader
---@param snapshot Snapshot
---@return Reload
local function apply(self, snapshot)
  reload_conf(self, snapshot)
  local reload = deployer.new_reload()
  local function deploy(spares_broken)
    reload.refused, reload.problems = {}, { self.conf_problem }
    return self.deployer:deploy_all(load_changed(self, snapshot, spares_broken), reload)
  end
  local stored = deploy(true)
  if reload.problems[1] then stored = deploy(false) end
  for _, problem in ipairs(self.hooks:update(snapshot.hooks, self.rereads)) do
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
  if not worked then reload = deployer.new_reload(exit.message_of(reload)) end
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

---Reads every file again, and answers as POST /v1/reload does.
---@return integer status
---@return string body
function Reloader:reload_all()
  self.rereads = true
  local reload = self.folder and reload_now(self) or deployer.new_reload()
  self.rereads = false
  local answer = { deployed = reload.deployed, retired = reload.retired }
  local notes = next(self.deployer.held_back) and self.deployer:describe_held_back() or {}
  notes[#notes + 1] = self.needs_restart
  answer.notes = notes[1] and not reload.problems[1] and notes or nil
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
    or deployer.new_reload()
  self.client:request { method = "POST", target = "/v1/catch-up" }
  self.deployer.has_started = true
  for _, line in ipairs(self.deployer:describe_held_back()) do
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
    seen_at = 0,
    looked_at = 0,
    rest = 0,
  }
  setmetatable(self, Reloader).hooks = hook_loader.new(own)
  self.deployer = deployer.new(own, self.client)
  if not folder then return self, {} end
  self.folder = folder:gsub("/+$", "")
  local snapshot = take_snapshot(folder, own.settings.files)
  self.conf_signature = snapshot.conf
  return self, load_changed(self, snapshot)
end

return reloader

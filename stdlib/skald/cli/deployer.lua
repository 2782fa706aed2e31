-- Decides which of a folder's scripts a server deploys, and which sagas it retires.
--
-- The store remembers what each file last held, so a rollback or a deploy holds until that changes.
-- A node of a shared database may have an older folder than the others. So it acts only on what it
-- sees change in its own, and at its start on versions that have never been deployed.

local databases = require "skald.cli.databases"
local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local names = require "skald.names"
local requests = require "skald.toolkit.requests"
local scripts = require "skald.toolkit.scripts"
local text = require "skald.text"
local url = require "skald.url"

local deployer = {}

local HELD_BACK = "saga '%s' stays as it is, since its file here has been deployed before;"
  .. " to go back to that: skald rollback %s %s"

---@class Deployer
---@field own Hosting
---@field client Session
---@field held table<string, string>? for such a node, by saga: the version that its file last held
---@field held_back table<string, string> likewise, where that was left undeployed at its start
---@field has_started boolean?
local Deployer = {}
Deployer.__index = Deployer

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

---@param self Deployer
---@param record table
---@return string version
local function reinstate(self, record)
  local target = ("/v1/sagas/%s/rollback"):format(url.escape(record.name))
  return self.client:act(target, { version = record.version }).version
end

---@param script Script
---@return string
local function version_of(script) return text.digest(script.bundle):sub(1, 16) end

---Whether a node of a shared database is to leave this version of its file alone. At the node's start,
---it notes such a version in `held_back`.
---@param self Deployer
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

---@param self Deployer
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
  self.client:request(requests.deploy(script, file))
  return version
end

---@class Reload
---@field deployed { name: string, version: string }[]
---@field retired string[]
---@field refused table<string, string> by saga: why its file is not deployed
---@field problems string[]

---@param problem string?
---@return Reload
function deployer.new_reload(problem)
  return { deployed = json.array(), retired = json.array(), refused = {}, problems = { problem } }
end

---Retires a saga that no sound script declares, unless its file is there and broken.
---@param self Deployer
---@param record table
---@param found Script[]
---@param reload Reload
local function settle_unclaimed(self, record, found, reload)
  if not record.file or self.held and not self.held[record.name] then return end
  if not record.retired then
    for _, script in ipairs(found) do
      if scripts.file_of(script) == record.file then
        reload.refused[record.name] = script.problem
      end
    end
    if reload.refused[record.name] then return end
    self.client:request { method = "DELETE", target = "/v1/sagas/" .. url.escape(record.name) }
    table.insert(reload.retired, record.name)
  end
  if self.held then self.held[record.name] = nil end
end

---@param found Script[]
---@param reload Reload
---@return boolean stored
function Deployer:deploy_all(found, reload)
  local current, stored = {}, true
  for _, record in ipairs(self.client:get("/v1/sagas", { retired = "true" }).sagas) do
    current[record.name] = record
  end
  local chosen = choose(found, current, reload.problems)
  for _, name in ipairs(names.sorted(chosen)) do
    local worked, result = pcall(deploy_if_changed, self, chosen[name], current[name])
    if worked and self.held then self.held[name] = version_of(chosen[name]) end
    if not worked then
      stored, reload.refused[name] =
        stored and result.status ~= exit.TROUBLE, exit.message_of(result)
      table.insert(reload.problems, reload.refused[name])
    elseif result then
      table.insert(reload.deployed, { name = name, version = result })
    end
  end
  for _, name in ipairs(names.sorted(current)) do
    if not chosen[name] then settle_unclaimed(self, current[name], found, reload) end
  end
  return stored
end

---@return string[]
function Deployer:describe_held_back()
  local lines = json.array()
  local is_read, page = pcall(self.client.get, self.client, "/v1/sagas", { retired = "true" })
  for _, saga in ipairs(is_read and page.sagas or {}) do
    local version = self.held_back[saga.name]
    if
      version
      and version == self.held[saga.name]
      and (saga.retired or version ~= saga.version)
    then
      lines[#lines + 1] = HELD_BACK:format(saga.name, saga.name, version)
    end
  end
  return lines
end

---@param own Hosting
---@param client Session
---@return Deployer
function deployer.new(own, client)
  local held = databases.is_shared(own.database) and {} or nil
  return setmetatable({ own = own, client = client, held = held, held_back = {} }, Deployer)
end

return deployer

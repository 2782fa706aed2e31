-- What a folder of sagas looks like at one moment, without reading any file: equal signatures mean
-- that nothing has changed.

local names = require "skald.names"
local scripts = require "skald.toolkit.scripts"
local system = require "skald.system"

local MAX_LIB_DEPTH = 8

---@class Snapshot
---@field paths string[]
---@field signatures table<string, string>
---@field lib string
---@field machines string of Seata, which may call each other
---@field hooks string
---@field conf string with the files that it reads
---@field whole string

---@param path string
---@param parts string[]
---@param depth integer
local function sign_tree(path, parts, depth)
  for _, name in ipairs(depth <= MAX_LIB_DEPTH and system.list(path) or {}) do
    local entry = path .. "/" .. name
    if name:find "%.lua$" then
      parts[#parts + 1] = entry .. (system.signature(entry) or "")
    elseif not name:find "^%." then
      sign_tree(entry, parts, depth + 1)
    end
  end
end

---@param folder string
---@param read_by_conf string[]
---@return Snapshot
return function(folder, read_by_conf)
  local lib, hooks = {}, {}
  sign_tree(folder .. "/hooks", hooks, MAX_LIB_DEPTH)
  sign_tree(folder .. "/lib", lib, 1)
  local snapshot =
    { paths = scripts.list(folder, "saga"), signatures = {}, lib = table.concat(lib) }
  snapshot.hooks = snapshot.lib .. table.concat(hooks)
  snapshot.conf = system.signature(folder .. "/skald.conf") or ""
  for _, path in ipairs(read_by_conf) do
    snapshot.conf = snapshot.conf .. (system.signature(path) or "")
  end
  local parts, machines = { snapshot.hooks, snapshot.conf }, {}
  for _, path in ipairs(snapshot.paths) do
    snapshot.signatures[path] = system.signature(path) or ""
    parts[#parts + 1] = path .. snapshot.signatures[path]
    machines[#machines + 1] = names.is_json(path) and parts[#parts] or nil
  end
  snapshot.whole, snapshot.machines = table.concat(parts), table.concat(machines)
  return snapshot
end

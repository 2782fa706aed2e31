-- A script that is run from its file, without being deployed, brings its children along: the sagas of
-- its folder that it starts, and those that they start. The rest are left to the server.

local json = require "skald.json"
local scripts = require "skald.toolkit.scripts"
local system = require "skald.system"

local family = {}

---@param folder string
---@param limits Limits
---@return fun(name: string): Script?
local function finder(folder, limits)
  local all
  return function(name)
    local path = ("%s/%s.lua"):format(folder, name)
    local likely = system.file_kind(path) and scripts.require_saga(path, limits)
    if likely and likely.name == name then return likely end
    all = all or scripts.load_folder("saga", folder, limits)
    for _, script in ipairs(all) do
      if script.name == name then return script end
    end
  end
end

---@param script Script
---@param limits Limits
---@return Script[] # its descendants, as far as they are in its folder
function family.find(script, limits)
  local find, found, is_sought = finder((scripts.split_path(script.path)), limits), {}, {}
  local wanted = table.move(script.children, 1, #script.children, 1, {})
  for _, name in ipairs(wanted) do
    local child = not is_sought[name] and find(name)
    is_sought[name] = true
    if child then
      found[#found + 1] = child
      table.move(child.children, 1, #child.children, #wanted + 1, wanted)
    end
  end
  return found
end

---@param script Script
---@param limits Limits
---@return Script # the same, with its children in its bundle and their services among its own
function family.gather(script, limits)
  local brought = {}
  for _, child in ipairs(family.find(script, limits)) do
    brought[child.name] = json.decode(child.bundle)
    table.move(child.services, 1, #child.services, #script.services + 1, script.services)
  end
  if next(brought) then
    local own = json.decode(script.bundle)
    script.bundle = json.encode { main = own.main, files = own.files, sagas = brought }
  end
  return script
end

---Stops the command if it or one of its children is broken.
---@param path string
---@param limits Limits
---@return Script
function family.require_saga(path, limits)
  return family.gather(scripts.require_saga(path, limits), limits)
end

return family

-- Finds what runs have left in a script's variables. A Lua state in which they have left nothing is as
-- good as a fresh one, which a simulation then need not make.

local residue = {}

---@class Snapshot
---@field tables { table: table, copy: table, size: integer, class: table?, owner: string }[]
---@field upvalues { fn: function, index: integer, value: any, owner: string }[]

---@param fn function
---@return string? # its file, if it is the user's
local function file_of(fn) return debug.getinfo(fn, "S").source:match "^@(.*)" end

---The functions of the stdlib's modules. What they keep is not the script's.
---@return table<any, boolean>
local function stdlib_functions()
  local found = {}
  for _, module in next, package.loaded do
    for _, member in next, type(module) == "table" and module or { module } do
      found[member] = type(member) == "function" or nil
    end
  end
  return found
end

---@param class table?
---@return boolean # false if it has functions, and they are all the stdlib's
local function is_users_class(class)
  local has_functions = false
  for _, member in next, class or {} do
    if type(member) == "function" and file_of(member) then return true end
    has_functions = has_functions or type(member) == "function"
  end
  return not has_functions
end

---@param root saga.Node
---@return Snapshot
function residue.take(root)
  local snapshot, seen, queue, owners = { tables = {}, upvalues = {} }, stdlib_functions(), {}, {}
  local function reach(value, owner)
    if seen[value] or type(value) ~= "table" and type(value) ~= "function" then return end
    seen[value], queue[#queue + 1], owners[value] = true, value, owner
  end
  local function reach_functions(value)
    if type(value) == "function" then return reach(value, "a variable") end
    for key, member in next, type(value) == "table" and value or {} do
      if key ~= "site" and key ~= "examples" and key ~= "canned" then reach_functions(member) end
    end
  end
  seen[_G], seen[package.loaded] = true, true
  reach_functions(root)
  for _, library in ipairs { string, table, math, utf8 } do
    reach(library, "a standard library")
  end
  for _, object in ipairs(queue) do
    if type(object) == "table" then
      local entry = {
        table = object,
        copy = {},
        size = 0,
        class = debug.getmetatable(object),
        owner = owners[object],
      }
      if is_users_class(entry.class) then reach(entry.class, entry.owner) end
      for key, value in next, object do
        entry.copy[key], entry.size = value, entry.size + 1
        reach(key, entry.owner)
        reach(value, entry.owner)
      end
      snapshot.tables[#snapshot.tables + 1] = entry
    else
      local file = file_of(object)
      for index = 1, debug.getinfo(object, "u").nups do
        local name, value = debug.getupvalue(object, index)
        local owner = file and ("the variable '%s' of %s"):format(name, file) or owners[object]
        snapshot.upvalues[#snapshot.upvalues + 1] =
          { fn = object, index = index, value = value, owner = owner }
        reach(value, owner)
      end
    end
  end
  return snapshot
end

---@param snapshot Snapshot
---@return string? # words for one that has changed
function residue.find(snapshot)
  local upvalues, tables, getupvalue, next =
    snapshot.upvalues, snapshot.tables, debug.getupvalue, next
  for i = 1, #upvalues do
    local upvalue = upvalues[i]
    local _, value = getupvalue(upvalue.fn, upvalue.index)
    if value ~= upvalue.value then return upvalue.owner end
  end
  for i = 1, #tables do
    local entry = tables[i]
    local copy, size = entry.copy, 0
    for key, value in next, entry.table do
      if copy[key] ~= value then return entry.owner end
      size = size + 1
    end
    if size ~= entry.size or debug.getmetatable(entry.table) ~= entry.class then
      return entry.owner
    end
  end
end

return residue

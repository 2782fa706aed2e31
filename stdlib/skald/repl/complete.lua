-- Tab completion: names and fields outside a string; sagas, services, statuses and run ids inside one.

local names = require "skald.names"
local style = require "skald.toolkit.style"

local STATUSES = { "running", "waiting", "compensating", "stuck", "completed", "compensated" }
local MAX_LISTED = 60

---@param client Session
---@return table<string, any>
local function known_texts(client)
  local known = {}
  for _, source in ipairs { { "sagas", "name" }, { "services", "name" }, { "runs", "id" } } do
    local asked, answer = pcall(client.get, client, "/v1/" .. source[1])
    for _, each in ipairs(asked and answer[source[1]] or {}) do
      known[each[source[2]]] = true
    end
  end
  for _, status in ipairs(STATUSES) do
    known[status] = true
  end
  return known
end

---Also those that it inherits.
---@param value any
---@param found table<string, any>
---@return table<string, any>
local function fields_of(value, found)
  for name in next, type(value) == "table" and value or {} do
    if type(name) == "string" and name:find "^%a[%w_]*$" then found[name] = true end
  end
  local class = getmetatable(value)
  local parent = type(class) == "table" and rawget(class, "__index")
  return type(parent) == "table" and parent ~= value and fields_of(parent, found) or found
end

---@param before string
---@param globals table
---@param client Session
---@return string typed
---@return table<string, any> candidates
local function candidates_for(before, globals, client)
  local open_string = before:gsub('%b""', ""):gsub("%b''", ""):match "[\"'](.*)$"
  if open_string then return open_string, known_texts(client) end
  local path, typed = before:match "([%w_.:]-)([%w_]*)$"
  local value = globals
  for name in path:gmatch "[%w_]+" do
    value = type(value) == "table" and value[name] or nil
  end
  local fields = fields_of(value, {})
  for name in pairs(path:find ":$" and fields or {}) do
    fields[name] = type(value[name]) == "function" or nil
  end
  return typed, fields
end

---@param before string the line up to the cursor
---@param globals table
---@param client Session
---@return string? insertion
---@return string? listing when there is nothing more that all candidates share
return function(before, globals, client)
  if not before:find "%S" then return "  " end
  local typed, candidates = candidates_for(before, globals, client)
  local matching = {}
  for _, name in ipairs(names.sorted(candidates)) do
    matching[#matching + 1] = name:sub(1, #typed) == typed and name or nil
  end
  if not matching[1] then return nil end
  local first, last, shared = matching[1], matching[#matching], #typed
  while shared < #first and first:byte(shared + 1) == last:byte(shared + 1) do
    shared = shared + 1
  end
  shared = shared < #first and utf8.offset(first, 0, shared + 1) - 1 or shared
  if shared > #typed or not matching[2] then return first:sub(#typed + 1, shared) end
  local more = #matching > MAX_LISTED and "  ..." or ""
  return nil, style.plain(table.concat(matching, "  ", 1, math.min(#matching, MAX_LISTED)) .. more)
end

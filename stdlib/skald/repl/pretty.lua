-- Shows values as Lua that a person can read: sorted, indented where it is long, and coloured.

local json = require "skald.json"
local names = require "skald.names"
local style = require "skald.toolkit.style"
local text = require "skald.text"

local pretty = {}

local MAX_DEPTH, MAX_ENTRIES = 12, 200
local COLOURS = { string = "green", number = "cyan", boolean = "yellow", ["nil"] = "dim" }

---@type table<table, string> what a command has printed about a value, to show in its place
local views = setmetatable({}, { __mode = "k" })

---@type table<table, boolean> values that the present chunk has just told the story of
local shown = {}

---@generic T
---@param value T
---@param view string
---@return T
function pretty.with_view(value, view)
  views[value] = view
  return value
end

---@generic T
---@param value T
---@return T
function pretty.as_shown(value)
  shown[value] = true
  return value
end

function pretty.forget_shown() shown = {} end

---@param value any
---@return string
local function scalar(value)
  if value == json.null then return style.paint("dim", "saga.null") end
  if math.type(value) == "float" and value - value == 0 then
    return style.paint("cyan", json.encode(value))
  end
  if type(value) ~= "string" then return style.paint(COLOURS[type(value)], tostring(value)) end
  local escaped = value:gsub('["\\]', "\\%0")
  if not utf8.len(value) then
    escaped = escaped:gsub("[\128-\255]", function(c) return "\\" .. c:byte() end)
  end
  return style.paint("green", '"' .. escaped .. '"')
end

---@param value any
---@param indent string
---@param open table<table, boolean> the tables around it
---@return string
local function render(value, indent, open)
  if type(value) ~= "table" then return scalar(value) end
  local class = getmetatable(value)
  if type(class) == "table" and class.__tostring then return style.plain(tostring(value)) end
  if open[value] or #indent > 2 * MAX_DEPTH then return style.paint("dim", "{...}") end
  open[value] = true
  local keys, parts = names.sorted(value), {}
  for i = 1, math.min(#keys, MAX_ENTRIES) do
    local key = keys[i]
    local is_name = type(key) == "string" and key:find "^[%a_][%w_]*$"
    local label = key == i and ""
      or (is_name and key or "[" .. render(key, indent, open) .. "]") .. " = "
    parts[i] = label .. render(rawget(value, key), indent .. "  ", open)
  end
  open[value] = nil
  if #keys > MAX_ENTRIES then
    parts[#parts + 1] = style.paint("dim", ("-- %d more"):format(#keys - MAX_ENTRIES))
  end
  if not parts[1] then return "{}" end
  local line = "{ " .. table.concat(parts, ", ") .. " }"
  local fits = not line:find "\n"
    and #indent + text.width((line:gsub("\27%[%d+m", ""))) < (style.width or 100) - 16
  return fits and line
    or ("{\n%s  %s,\n%s}"):format(indent, table.concat(parts, ",\n  " .. indent), indent)
end

---@param value any
---@return string
function pretty.show(value) return render(value, "", {}) end

---@param ... any
function pretty.print(...)
  local values = table.pack(...)
  if values.n == 1 and shown[values[1]] then return end
  for i = 1, values.n do
    values[i] = views[values[i]] or pretty.show(values[i])
  end
  print(table.concat(values, ", "))
end

return pretty

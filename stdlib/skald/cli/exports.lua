-- The formats of `skald runs --format`. Each line has its own ending.

local json = require "skald.json"
local text = require "skald.text"
local views = require "skald.toolkit.views"

local COLUMNS = {}
for name in
  ([[id saga version key status slow created_at ended_at failure_step failure_kind failure_code
  failure_message labels input output]]):gmatch "%S+"
do
  COLUMNS[#COLUMNS + 1] = name
end

---A spreadsheet would compute a cell that starts like a formula, so that gets an apostrophe.
---@param value any
---@return string
local function cell(value)
  if views.present(value) == nil then return "" end
  local words = type(value) == "string" and text.printable(value):gsub("^[=+@-]", "'%0")
    or text.printable_json(json.encode(value))
  return words:find '[",]' and '"' .. words:gsub('"', '""') .. '"' or words
end

---@param run table
---@return string
local function row(run)
  local failure, cells = views.present(run.failure) or {}, {}
  for i, name in ipairs(COLUMNS) do
    local part = name:match "^failure_(.*)"
    cells[i] = cell((part and failure or run)[part or name])
  end
  return table.concat(cells, ",") .. "\r\n"
end

---@type table<string, { heading: string?, line: fun(run: table): string }>
return {
  csv = { heading = table.concat(COLUMNS, ",") .. "\r\n", line = row },
  jsonl = { line = function(run) return text.printable_json(json.encode(run)) .. "\n" end },
}

-- Small things about names: sorting them, and finding the one that a typo was meant to be.

local names = {}

---Its argument, made whole if it is a table that fills itself in on demand (see saga.lazy).
---@generic T
---@param value T
---@return T
function names.filled(value)
  local class = debug.getmetatable(value)
  if class and rawget(class, "__fill") then class.__fill(value) end
  return value
end

---The keys of a table, numbers first, each kind in order.
---@param map table
---@return any[]
function names.sorted(map)
  local keys = {}
  for key in next, names.filled(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    local kind, other = type(a), type(b)
    if kind ~= other then return kind < other end
    if kind == "number" or kind == "string" then return a < b end
    return tostring(a) < tostring(b)
  end)
  return keys
end

---Edits from `a` to `b`, where swapping two neighbours is one.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local before, previous = {}, {}
  for j = 0, #b do
    previous[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local replace = previous[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1)
      row[j] = math.min(previous[j] + 1, row[j - 1] + 1, replace)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
    before, previous = previous, row
  end
  return previous[#b]
end

---The valid name that `name` may be a typo for.
---@param name any
---@param valid table<string, any>
---@return string?
function names.nearest(name, valid)
  local typed = tostring(name):sub(1, 64):lower()
  local nearest, least = nil, #typed // 3 + 2
  for _, candidate in ipairs(names.sorted(valid)) do
    local shortened = #typed > 2 and candidate:lower():find(typed, 1, true) == 1
    local edits = shortened and 1 or distance(typed, candidate:lower())
    if edits < least then
      nearest, least = candidate, edits
    end
  end
  return nearest
end

---The end of a message about the unknown `name`: the nearest valid one, if any is near.
---@param name any
---@param valid table<string, any>
---@param prefix string? with which names are typed
---@return string?
function names.suggestion(name, valid, prefix)
  local nearest = names.nearest(name, valid)
  return nearest and ("; did you mean '%s%s'?"):format(prefix or "", nearest)
end

---Likewise, or else all the valid ones.
---@param name any
---@param valid table<string, any>
---@param prefix string?
---@return string
function names.hint(name, valid, prefix)
  local all = table.concat(names.sorted(valid), ", ")
  return names.suggestion(name, valid, prefix) or all ~= "" and "; expected one of: " .. all or ""
end

---As the C side takes a list of texts: each ends with a NUL.
---@param list string[]
---@return string
function names.entries(list) return table.concat(list, "\0") .. (list[1] and "\0" or "") end

---Whether a file ends in .json, in upper or lower case.
---@param file string
---@return boolean
function names.is_json(file) return file:lower():find "%.json$" ~= nil end

return names

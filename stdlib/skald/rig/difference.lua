-- Compares two states of a participant. A list is taken as a set of rows, in any order, since the order
-- in which branches ran is not part of the business.

local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"

local difference = {}

---@alias Facts table<string, integer> how often each row or value is there, by its place, a NUL and its JSON

---Places whose values do not count, such as "loans[].id"; with "{}" after it, an object whose keys do
---not; and with "." before it, a column of any list.
---@alias Mask table<string, boolean>

---@param place string
---@param name string
---@return string
local function member_of(place, name) return place == "" and name or place .. "." .. name end

---@param value any
---@param place string
---@param mask Mask
---@return any
local function masked(value, place, mask)
  if mask[place] or mask[place:match "%[%](%.[^.]*)$"] then return "*" end
  if type(value) ~= "table" then return value end
  local is_list = json.type(value) == "array" or mask[place .. "{}"]
  local copy = is_list and json.array() or {}
  for key, member in pairs(value) do
    copy[mask[place .. "{}"] and #copy + 1 or key] =
      masked(member, is_list and place .. "[]" or member_of(place, key), mask)
  end
  return copy
end

---@param value any
---@param place string
---@param facts Facts
---@param splits_rows boolean
local function gather(value, place, facts, splits_rows)
  local kind = json.type(value)
  if kind == "object" and (splits_rows or place:sub(-2) ~= "[]") then
    for name, member in pairs(value) do
      gather(member, member_of(place, name), facts, splits_rows)
    end
  elseif kind == "array" and (splits_rows or place:sub(-2) ~= "[]") then
    for _, row in ipairs(value) do
      gather(row, place .. "[]", facts, splits_rows)
    end
  else
    local fact = place .. "\0" .. json.encode(value)
    facts[fact] = (facts[fact] or 0) + 1
  end
end

---What the second has more of, and as negative counts what it has less of.
---@param before string JSON
---@param after string
---@param mask Mask?
---@param splits_rows boolean?
---@return Facts
function difference.between(before, after, mask, splits_rows)
  local more, less = {}, {}
  if before == after then return more end
  gather(masked(json.decode(after), "", mask or {}), "", more, splits_rows)
  gather(masked(json.decode(before), "", mask or {}), "", less, splits_rows)
  return difference.add(more, less, -1)
end

---@param facts Facts which it changes, and returns
---@param others Facts
---@param sign integer
---@return Facts
function difference.add(facts, others, sign)
  for fact, count in pairs(others) do
    local sum = (facts[fact] or 0) + sign * count
    facts[fact] = sum ~= 0 and sum or nil
  end
  return facts
end

---@param one any
---@param other any
---@param place string
---@param mask Mask
local function mask_keys(one, other, place, mask)
  if json.type(one) ~= "object" or json.type(other) ~= "object" then return end
  for key, member in pairs(one) do
    mask[place .. "{}"] = mask[place .. "{}"] or other[key] == nil or nil
    mask_keys(member, other[key], member_of(place, key), mask)
  end
end

---@class Noise what chance and the clock do to a state
---@field of_ids Mask row numbers, and keys that are made up
---@field of_values Mask those, and the places that vary
---@field places string[] that vary
---@field rows Facts of the first state: positive for those that vary

---@param one string JSON
---@param other string after a like run
---@param serials { name: string }[]
---@return Noise
function difference.noise(one, other, serials)
  local of_ids, places = {}, {}
  for _, column in ipairs(serials) do
    of_ids["." .. column.name] = true
  end
  mask_keys(json.decode(one), (json.decode(other)), "", of_ids)
  for fact in pairs(difference.between(one, other, of_ids, true)) do
    places[fact:match "^[^\0]*"] = true
  end
  return {
    of_ids = of_ids,
    of_values = options.merge(of_ids, places),
    places = names.sorted(places),
    rows = difference.between(other, one, of_ids),
  }
end

---What is left of a difference without the noise. A row that did not vary must be there as it was.
---@param differ fun(mask: Mask): Facts
---@param noise Noise
---@return Facts
function difference.beyond(differ, noise)
  local facts = differ(noise.of_ids)
  for fact, count in pairs(facts) do
    if count < 0 and not noise.rows[fact] then return facts end
  end
  return differ(noise.of_values)
end

---@param facts Facts
---@return { missing: string[], surplus: string[] }
function difference.describe(facts)
  local described = { missing = json.array(), surplus = json.array() }
  for _, fact in ipairs(names.sorted(facts)) do
    local place, value = fact:match "^([^\0]*)\0(.*)$"
    local words = (place == "" or place == "[]") and value
      or place:gsub("%[%]$", "") .. ": " .. value
    local count = math.abs(facts[fact])
    table.insert(
      facts[fact] < 0 and described.missing or described.surplus,
      count > 1 and ("%s (%d times)"):format(words, count) or words
    )
  end
  return described
end

---@param states table<string, string> JSON, by participant
---@return table<string, any>
function difference.decoded(states)
  local decoded = {}
  for name, state in pairs(states) do
    decoded[name] = json.decode(state)
  end
  return decoded
end

return difference

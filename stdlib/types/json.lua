---@meta skald.json
-- Exact JSON (bindings/json).

local json = {}

---@type lightuserdata
json.null = nil

---@param text string
---@param orders table<table, string[]>? gets the keys of each object, in the order written
---@return any value
---@return string? problem
function json.decode(text, orders) end

---One member of an object, if that is much cheaper than decoding it all: the text is short, and the
---member is absent or a plain value.
---@param text string
---@param key any
---@return boolean? succeeded
---@return any member
function json.peek(text, key) end

---Raises an error for what JSON cannot hold. Keys are sorted.
---@param value any
---@return string
function json.encode(value) end

---Marks a table as an array, so that it is one even when empty.
---@generic T: table
---@param items T?
---@return T
function json.array(items) end

---"exact" is a number that no Lua number holds.
---@param value any
---@return "null"|"boolean"|"integer"|"number"|"exact"|"string"|"array"|"object"|string
function json.type(value) end

return json

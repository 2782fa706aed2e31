-- What `print` and ctx:log make of their arguments: one line, with tables as JSON and no secret.

local json = require "skald.json"
local secrets = require "skald.secrets"

---@param ... any
---@return string
return function(...)
  local parts = table.pack(...)
  for i = 1, parts.n do
    local written, encoded = false, nil
    if type(parts[i]) == "table" then
      written, encoded = pcall(json.encode, parts[i])
    end
    parts[i] = written and encoded or tostring(parts[i])
  end
  return secrets.conceal(table.concat(parts, " "))
end

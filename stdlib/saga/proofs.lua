-- The options of a saga that only `verify` and `drill` read. docs/verify.md explains them.

local options = require "skald.options"

local proofs = {}

proofs.NO_ROUTE = "is not a route such as 'GET /rates/{id}', or '*'"

---@param name any
---@return boolean
function proofs.is_route(name)
  return name == "*" or type(name) == "string" and name:find "^%u+ /%S*$" ~= nil
end

---A judge objects by returning false, or words; or by raising an error.
---@param verdict any
---@param why any
---@return string?
function proofs.objection(verdict, why)
  if type(verdict) == "string" then return verdict end
  if verdict == false or verdict == nil and why ~= nil then
    return tostring(why or "it returned false")
  end
end

local check_signal = options.record {
  name = options.string,
  payload = options.any,
  after = options.duration,
  to = options.string,
}

---@class saga.Example
---@field name string?
---@field input any
---@field key string?
---@field signals { name: string, payload: any, after: integer?, to: string? }[]?

local example = options.record {
  name = options.string,
  input = options.any,
  key = options.string,
  signals = options.list_of(function(value, site)
    local signal = check_signal(type(value) == "string" and { name = value } or value, site)
    return signal.name and signal or options.refuse(site, "has no name")
  end),
}

local replies = options.map_of(function(value, site)
  if not proofs.is_route(site.key) then options.refuse(site, "%s", proofs.NO_ROUTE) end
  if type(value) == "function" then options.expected(site, "a reply's body", value) end
  return value
end)

---@type table<string, Checker>
proofs.OPTIONS = {
  examples = options.list_of(example),
  canned = options.map_of(replies),
  invariant = options.fn,
  compare = options.record { compensated = options.fn, completed = options.fn },
}

return proofs

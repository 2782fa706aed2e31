-- Stand-ins for routes of a service, matched as a participant's routes are.

local participant = require "saga.participant"

local stubs = {}

---@class Stubs
---@field package replies table<string, any>
---@field package router saga.Participant?
local Stubs = {}
Stubs.__index = Stubs

---@param replies table<string, any> by route, or "*" for all the others
---@return Stubs
function stubs.new(replies)
  local routes = {}
  for name in pairs(replies) do
    routes[name] = name ~= "*" and print or nil
  end
  return setmetatable({ replies = replies, router = participant.declare "stub"(routes) }, Stubs)
end

---@param call SimCall
---@return any reply nil if no route matches
---@return table<string, string>? values of the route's placeholders
function Stubs:find(call)
  local route, values = self.router:find_route(call.method, call.target:match "^[^?]*")
  return self.replies[route and route.name or "*"], values
end

return stubs

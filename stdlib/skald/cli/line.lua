-- A command's line to a server of a shared database. The command joins as a node that drives nothing,
-- and its requests go to that server through the database, so it needs no address or token.

local hosting = require "skald.cli.hosting"
local json = require "skald.json"
local options = require "skald.options"
local settings = require "skald.toolkit.settings"

---@class Line: Connection
---@field own Hosting
---@field node integer?
local Line = {}
Line.__index = Line

---@param request Request
---@return integer? status
---@return string body or why there is no reply
---@return boolean? sent
function Line:request(request)
  local status, body = self.own.host:request(options.merge(request, { node = self.node }))
  local problem = status == 503 and json.decode(body)
  if problem and problem.code == "node_lost" then return nil, problem.detail, true end
  return status, body
end

function Line:close() local _ <close> = self.own end

---@param self Line
---@return integer? # the server that has been heard from last
local function find_server(self)
  local _, body = self.own.host:request { method = "GET", target = "/v1/nodes" }
  local latest
  for _, node in ipairs(json.decode(body).nodes or {}) do
    if node.role == "serving" and (not latest or node.lease_ends_at > latest.lease_ends_at) then
      latest = node
    end
  end
  return latest and math.tointeger(latest.id)
end

---@param database string
---@return Line? # nil if there is no server, or no database
return function(database)
  local self = setmetatable({ own = hosting.prepare(settings.load {}, database) }, Line)
  if not self.own:try_to_open {} then return nil end
  self.own.host:start()
  self.node = find_server(self)
  if self.node then return self end
  self:close()
end

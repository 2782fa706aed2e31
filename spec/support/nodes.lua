-- Several servers on one new database in PostgreSQL, each with a folder of its own, and one mock.

local http = require "spec.support.http"
local postgres = require "spec.support.postgres"
local process = require "spec.support.process"
local project = require "spec.support.project"

local nodes = {}

local Nodes = {}
Nodes.__index = Nodes

function nodes.new(cluster_url, text, conf)
  return setmetatable(
    { url = postgres.new_database(cluster_url), mock = http.mock(), text = text, conf = conf },
    Nodes
  )
end

-- A project that is not serving yet.
function Nodes:project(text)
  local p = project.new(text or self.text)
  p.mock, p.folder.database = self.mock, self.url
  p:configure("services = { api = URL }; " .. (self.conf or ""))
  return p
end

function Nodes:add(text, words)
  local p = self:project(text)
  local server = p:serve(words)
  process.defer(function() server:stop "sigkill" end)
  self:await(
    "select count(*) = 1 from nodes where role = 2 and encode(name, 'escape') like '%:"
      .. server.pid
      .. "'"
  )
  return p
end

function Nodes:sql(query) return postgres.sql(self.url, query) end

function Nodes:await(query)
  process.await(function() return self:sql(query) == "t" end, query)
end

return nodes

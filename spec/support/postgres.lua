-- Private PostgreSQL clusters on loopback, and the choice of store for specs that run on either.
-- spec/support/run.sh sets SPEC_POSTGRES, to a cluster's URL, for the second round of those.

local process = require "spec.support.process"
local uv = require "luv"

local postgres = { URL = os.getenv "SPEC_POSTGRES" }

local function must(program, words)
  local child = process.run(program, words)
  assert(child.status == 0, child.out .. child.err)
  return (child.out:gsub("\n$", ""))
end

function postgres.sql(url, query)
  return must("psql", { "-XqtA", "-c", "set search_path = skald", "-c", query, url })
end

function postgres.new_database(cluster_url)
  local name = ("d%d_%d"):format(uv.os_getpid(), uv.hrtime())
  postgres.sql(cluster_url, "create database " .. name)
  return (cluster_url:gsub("[^/]*$", name, 1))
end

local Cluster = {}
Cluster.__index = Cluster

function Cluster:control(...) must("sh", { "spec/support/postgres.sh", self.folder, ... }) end

function Cluster:start() self:control("start", self.port) end

function Cluster:crash() self:control "crash" end

-- Below those that the system hands out, so that nothing takes it while PostgreSQL is down.
local function unused_port()
  while true do
    local socket, port = uv.new_tcp(), 10000 + uv.hrtime() // 1000 % 10000
    local is_free = socket:bind("127.0.0.1", math.tointeger(port)) and socket:listen(1, print)
    socket:close()
    if is_free then return math.tointeger(port) end
  end
end

-- One that a spec may stop.
function postgres.cluster()
  local self =
    setmetatable({ folder = process.folder().path, port = tostring(unused_port()) }, Cluster)
  self.url = ("postgres://skald@127.0.0.1:%s/postgres"):format(self.port)
  self.cleanups = process.defer(function() self:crash() end)
  self:start()
  return self
end

return postgres

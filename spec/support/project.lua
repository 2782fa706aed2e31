-- A folder with one saga, "test", whose service "api" is a mock. See world.PRELUDE.

local http = require "spec.support.http"
local postgres = require "spec.support.postgres"
local process = require "spec.support.process"
local world = require "spec.support.world"

local project = {}

local Project = {}
Project.__index = Project

-- In `conf`, URL is the mock's.
function project.new(text, conf)
  local self = setmetatable({ mock = http.mock(), folder = process.folder() }, Project)
  self.folder.database = postgres.URL and postgres.new_database(postgres.URL)
  self:edit(text)
  self:configure(conf or "services = { api = { url = URL } }")
  return self
end

function Project:edit(text) self.folder:write("sagas/test.lua", world.PRELUDE .. text) end

function Project:configure(conf)
  self.folder:write(
    "sagas/skald.conf",
    ("local URL = %q; %s%s"):format(self.mock.url, postgres.URL and 'lease = "2s"; ' or "", conf)
  )
end

local function prefixed(words, ...)
  words = words or {}
  for i, word in ipairs { ... } do
    table.insert(words, i, word)
  end
  return words
end

function Project:spawn_run(words) return self.folder:spawn(prefixed(words, "run", "sagas/test.lua")) end

function Project:run(words) return self.folder:json(prefixed(words, "run", "sagas/test.lua")) end

function Project:serve(words)
  self.server = self.folder:listen(prefixed(words, "serve", "sagas"))
  return self.server
end

function Project:send_start(input, query, headers)
  return http.send(
    self.server.port,
    "POST",
    "/v1/sagas/test/runs" .. (query or ""),
    input or {},
    headers
  )
end

function Project:start(...) return http.finish(self:send_start(...)) end

function Project:get(target) return http.get(self.server.port, target).json end

function Project:post(path, body)
  return http.request(self.server.port, "POST", "/v1/" .. path, body)
end

function Project:settle(id) return self:get("/v1/runs/" .. id .. "?wait=60s") end

return project

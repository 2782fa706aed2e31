-- The OpenAPI description, against the table of routes and against real replies.

local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local project = require "spec.support.project"

local FULL, CLIENT = { Authorization = "Bearer full" }, { Authorization = "Bearer client" }

-- By "METHOD /path/*": its query's parameters, sorted.
local function routes_in_source()
  local file <close> = assert(io.open(process.ROOT .. "/interp/api/routes.c"))
  local source, routes = file:read "a", {}
  source = source:gsub('CALLBACKS_PREFIX "', '"/v1/callbacks/'):gsub('HOOKS_PREFIX "', '"/hooks/')
  for row in source:match("ROUTES%[%] = {(.-)\n};"):gmatch "%b{}" do
    local method, path, rest = row:match '^{"(%u+)",%s+"(.-)"(.*)'
    local names = {}
    for name in rest:gmatch '"(.-)"' do
      names[#names + 1] = name
    end
    table.sort(names)
    routes[method .. " " .. path] = not rest:find "%.internal" and names or nil
  end
  return routes
end

describe("the OpenAPI description", function()
  local p, description
  before_each(function()
    p = project.new [[return saga "test" { lock = function() return "l" end,
      step "n" { action = function(ctx) ctx:label("n", 1) end }, simple "a", simple "z" }]]
    p:serve { env = { SKALD_TOKEN = "full", SKALD_CLIENT_TOKEN = "client" } }
    description = http.get(p.server.port, "/openapi.json").json
  end)
  after_each(process.clean_up)

  local function resolve(item)
    local section, name = (item["$ref"] or ""):match "^#/components/(.-)/(.*)"
    return section and assert(description.components[section][name], name) or item
  end

  local function each_operation(visit)
    for path, methods in pairs(description.paths) do
      for method, operation in pairs(methods) do
        visit(method:upper(), path, operation)
      end
    end
  end

  local function has(list, wanted) return (json.encode(list):find(json.encode(wanted), 1, true)) end

  -- Stricter than JSON Schema: an object with `properties` may have no others.
  local function check(schema, value, where)
    schema = resolve(schema)
    if schema.oneOf then return check(schema.oneOf[value == json.null and 2 or 1], value, where) end
    local kind = json.type(value):gsub("float", "number")
    local fits = not schema.type
      or has(schema.type, kind)
      or kind == "integer" and has(schema.type, "number")
    assert(fits and has(schema.enum or { value }, value), where .. " is " .. json.encode(value))
    for _, name in ipairs(kind == "object" and schema.required or {}) do
      assert(value[name] ~= nil, where .. " lacks " .. name)
    end
    for name, member in pairs((kind == "array" or kind == "object") and value or {}) do
      local wanted = schema.items or (schema.properties or {})[name] or schema.additionalProperties
      assert(wanted or not schema.properties, where .. " has " .. name)
      check(type(wanted) == "table" and wanted or {}, member, where .. "." .. name)
    end
  end

  it("has every route and parameter, and no others", function()
    local described = {}
    each_operation(function(method, path, operation)
      local names = {}
      for _, parameter in ipairs(operation.parameters or {}) do
        names[#names + 1] = resolve(parameter)["in"] == "query" and resolve(parameter).name or nil
      end
      table.sort(names)
      described[method .. " " .. path:gsub("%b{}", "*")] = names
    end)
    assert.same(routes_in_source(), described)
  end)

  it("says truly which token each route takes", function()
    local for_clients = {}
    each_operation(function(method, path, operation)
      local function status(headers)
        return http.request(p.server.port, method, path:gsub("%b{}", "x"), nil, headers).status
      end
      local security = json.encode(operation.security)
      local is_open, takes_client = security == "[]", security:find "clientToken" ~= nil
      assert.same(
        { not is_open, not (is_open or takes_client) },
        { status() == 401, status(CLIENT) == 403 },
        path
      )
      assert.is_nil(({ [401] = true, [403] = true })[status(FULL)], path)
      for_clients[#for_clients + 1] = takes_client and method ~= "GET" and path or nil
    end)
    table.sort(for_clients)
    assert.same({
      "/v1/runs/{id}/signals/{signal}",
      "/v1/sagas/{name}/runs",
      "/v1/sagas/{name}/runs/{key}/signals/{signal}",
    }, for_clients)
  end)

  it("does not let a client start a run that steps or rehearses", function()
    for _, query in ipairs { "?stepping=true", "?rehearsal=true" } do
      assert.equal(403, p:start({}, query, CLIENT).status)
    end
    assert.equal("completed", p:start({}, "?wait=60s", CLIENT).json.status)
  end)

  it("describes what the server answers", function()
    p.mock:on("/z", 400)
    p.mock:on("/undo-a", 403)
    local values = { name = "test", service = "api" }
    local function ask(method, path, query)
      local target = path:gsub("{(.-)}", values) .. (query or "")
      local reply = http.request(
        p.server.port,
        method,
        target,
        method == "POST" and { reason = "r" } or nil,
        FULL
      )
      local responses = description.paths[path][method:lower()].responses
      local response = resolve(responses[tostring(reply.status)] or responses.default)
      local content = response.content[reply.headers["content-type"]]
      if reply.json then check(assert(content, target).schema, reply.json, target) end
      return reply.json
    end
    local changes = ask("GET", "/v1/changes")
    local run = ask("POST", "/v1/sagas/{name}/runs", "?wait=60s")
    values.id, values.version = run.id, run.version
    values.replay = ask("POST", "/v1/dead-letters/replay", "?wait=60s").id
    assert.truthy(ask("GET", "/v1/changes", "?after=" .. changes.next).changes[1])
    assert.equal("paused", ask("POST", "/v1/services/{service}/pause").services[1].status)
    each_operation(function(method, path)
      if method == "GET" and path ~= "/metrics" then
        assert.is_nil(ask(method, path).detail, path)
      end
    end)
    assert.equal("wrong_state", ask("POST", "/v1/runs/{id}/compensate").code)
    assert.equal("compensated", ask("POST", "/v1/runs/{id}/skip", "?wait=60s").status)
    ask("POST", "/v1/reload")
    ask("POST", "/v1/prune", "?older_than=1d")
  end)
end)

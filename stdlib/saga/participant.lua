-- The declaration of a participant: its schema, routes and what undoes what.

local names = require "skald.names"
local options = require "skald.options"
local service_settings = require "skald.service_settings"
local url = require "skald.url"

local participant = {}

---@class saga.Route
---@field name string as declared: "POST /accounts/{id}/debit"
---@field method string
---@field segments string[]
---@field handler fun(request: table, db: Database): any

---@class saga.Participant
---@field name string
---@field site Site
---@field schema string[] migrations
---@field state? fun(db: Database): any
---@field undoes table<string, string|false>
---@field deferred table<string, integer> routes that answer 202, and their delays
---@field barrier boolean
---@field jobs table<string, fun(request: table, db: Database)>
---@field prepare? fun(webhook: table)
---@field settings table? for the service that it stands in for
---@field routes saga.Route[]
local Participant = {}
Participant.__index = Participant

---@param value any
---@return boolean
function participant.is_participant(value) return getmetatable(value) == Participant end

local METHODS = { GET = true, POST = true, PUT = true, PATCH = true, DELETE = true }

local FIELDS = {
  schema = function(value, site)
    return options.list_of(options.string)(type(value) == "string" and { value } or value, site)
  end,
  state = options.fn,
  barrier = options.boolean,
  jobs = options.map_of(options.fn),
  prepare = options.fn,
  settings = options.record(service_settings.OF_A_STAND_IN),
  deferred = options.map_of(options.duration),
  undoes = options.map_of(
    function(value, site) return value ~= false and options.string(value, site) end
  ),
}

---@param path string
---@return string[]
local function split(path)
  local segments = {}
  for segment in path:gmatch "/([^/]*)" do
    segments[#segments + 1] = segment
  end
  return segments
end

---@param name string
---@param handler any
---@param site Site
---@return saga.Route
local function declare_route(name, handler, site)
  local method, path = name:match "^(%S+) (/%S*)$"
  if not METHODS[method] then options.refuse(site, "is not a route such as 'POST /orders/{id}'") end
  return {
    name = name,
    method = method,
    segments = split(path),
    handler = options.fn(handler, site),
  }
end

---@param declared saga.Participant
---@param by_name table<string, saga.Route>
local function check_route_names(declared, by_name)
  for _, option in ipairs { "undoes", "deferred" } do
    for _, route in ipairs(names.sorted(declared[option])) do
      for _, name in ipairs { route, option == "undoes" and declared.undoes[route] or nil } do
        if not by_name[name] then
          local site = options.inside(declared.site, option)
          options.refuse(site, "names the unknown route '%s'%s", name, names.hint(name, by_name))
        end
      end
    end
  end
end

---@param name string
---@return fun(given: table): saga.Participant
function participant.declare(name)
  local site = options.declaration("participant", name, "[=/]")
  return function(given)
    local routes, by_name = {}, {}
    local checked = options.record(FIELDS, function(key, handler)
      if type(key) ~= "string" or not key:find "[ /]" then return false end
      by_name[key] = declare_route(key, handler, options.inside(site, key))
      routes[#routes + 1] = by_name[key]
      return true
    end)(given, site)
    local defaults = {
      name = name,
      site = site,
      routes = routes,
      schema = {},
      undoes = {},
      deferred = {},
      jobs = {},
      barrier = true,
    }
    local declared = setmetatable(options.merge(defaults, checked), Participant)
    check_route_names(declared, by_name)
    return declared
  end
end

---@param route saga.Route
---@param segments string[]
---@return table<string, string>? values
---@return integer? count
local function match(route, segments)
  if #segments ~= #route.segments then return nil end
  local values, count = {}, 0
  for i, expected in ipairs(route.segments) do
    local name, given = expected:match "^{(.+)}$", url.unescape(segments[i])
    if name and given ~= "" then
      values[name], count = given, count + 1
    elseif given ~= expected then
      return nil
    end
  end
  return values, count
end

---The matching route with the fewest placeholders, and their values.
---@param method string
---@param path string
---@return saga.Route?
---@return table<string, string>?
function Participant:find_route(method, path)
  local segments, best, best_values, fewest = split(path), nil, nil, math.huge
  for _, route in ipairs(self.routes) do
    local values, count = match(route, segments)
    if values and route.method == method and count < fewest then
      best, best_values, fewest = route, values, count
    end
  end
  return best, best_values
end

return participant

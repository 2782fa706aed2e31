-- The calls that a spec's runs have made, and assertions about them.

local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local stubs = require "skald.rig.stubs"
local url = require "skald.url"

local calls = {}

---@class saga.test.Call
---@field service string
---@field method string
---@field path string
---@field query table<string, string>
---@field body any
---@field headers table<string, string>
---@field step string?
---@field phase string?
---@field attempt integer?
---@field fault string?
---@field status integer? if it has arrived

---@class saga.test.Log
---@field [integer] saga.test.Call
---@field services table<string, boolean> those that could be in it

---@param call SimCall
---@return saga.test.Call
function calls.describe(call)
  local path, query = call.target:match "^([^?]*)%??(.*)$"
  local body, problem = json.decode(call.body or "")
  local described = {
    path = path,
    query = url.parse_query(query),
    body = problem and call.body or body,
    headers = url.parse_headers((call.head:gsub("%z", "\n"))),
  }
  for name in ("service method step phase attempt fault"):gmatch "%S+" do
    described[name] = call[name]
  end
  return described
end

---@param log saga.test.Log
---@param wanted string "SERVICE", "SERVICE METHOD /route", or "METHOD /route"
---@return fun(call: saga.test.Call): boolean
local function matcher(log, wanted)
  local service, route = options.string(wanted, { label = "a call" }):match "^(.-) ?(%u+ /%S*)$"
  service = service or wanted
  if service ~= "" and not log.services[service] then
    local problem = "'%s' is not a service of the saga, nor a route such as 'POST /charges/{id}'%s"
    error(problem:format(service, names.hint(service, log.services)), 0)
  end
  local routes = stubs.new { [route or "*"] = true }
  return function(call)
    return (service == "" or service == call.service)
      and routes:find { method = call.method, target = call.path } == true
  end
end

---@param log saga.test.Log
---@param wanted string?
---@return saga.test.Call[]
function calls.matching(log, wanted)
  local found, matches = {}, wanted and matcher(log, wanted)
  for _, call in ipairs(log) do
    found[#found + 1] = (not matches or matches(call)) and call or nil
  end
  return found
end

---@param log saga.test.Log
---@return string
local function trail(log)
  local lines = {}
  for i, call in ipairs(log) do
    lines[i] = ("\n  %s %s %s%s"):format(
      call.service,
      call.method,
      call.path,
      call.fault and " (" .. call.fault .. ")" or ""
    )
  end
  return lines[1] and "the calls were:" .. table.concat(lines) or "there was no call"
end

---@param log saga.test.Log
---@param wanted string
---@param times integer? by default, at least once
function calls.assert_called(log, wanted, times)
  local count = #calls.matching(log, wanted)
  if count == times or not times and count > 0 then return end
  error(
    ("expected %s of '%s', but found %d; %s"):format(
      times or "at least 1",
      wanted,
      count,
      trail(log)
    ),
    0
  )
end

---Other calls may come in between.
---@param log saga.test.Log
---@param wanted string[]
function calls.assert_order(log, wanted)
  local position, matchers =
    1,
    options.list_of(function(each) return matcher(log, each) end)(wanted, { label = "the order" })
  for _, call in ipairs(log) do
    position = position + (matchers[position] and matchers[position](call) and 1 or 0)
  end
  if not wanted[position] then return end
  local after = position > 1 and (" after '%s'"):format(wanted[position - 1]) or ""
  error(("expected '%s'%s; %s"):format(wanted[position], after, trail(log)), 0)
end

return calls

-- The calls that a spec's runs have made, and assertions about them.

local json = require "skald.json"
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

---@param call SimCall
---@return saga.test.Call
function calls.describe(call)
  local path, query = call.target:match "^([^?]*)%??(.*)$"
  local body, problem = json.decode(call.body or "")
  local described = {
    path = path,
    query = url.parse_query(query),
    body = problem and call.body or body,
    headers = url.parse_headers("\n" .. call.head:gsub("%z", "\n")),
  }
  for name in ("service method step phase attempt fault"):gmatch "%S+" do
    described[name] = call[name]
  end
  return described
end

---@param call saga.test.Call
---@param wanted string "SERVICE", "SERVICE METHOD /route", or "METHOD /route"
---@return boolean
local function matches(call, wanted)
  local service, route = wanted:match "^(.-) ?(%u+ /%S*)$"
  if not route then return call.service == wanted end
  return (service == "" or service == call.service)
    and stubs.new({ [route] = true }):find { method = call.method, target = call.path } == true
end

---@param log saga.test.Call[]
---@param wanted string?
---@return saga.test.Call[]
function calls.matching(log, wanted)
  local found = {}
  for _, call in ipairs(log) do
    found[#found + 1] = (not wanted or matches(call, wanted)) and call or nil
  end
  return found
end

---@param log saga.test.Call[]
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

---@param log saga.test.Call[]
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
---@param log saga.test.Call[]
---@param wanted string[]
function calls.assert_order(log, wanted)
  local position = 1
  for _, call in ipairs(log) do
    position = position + (wanted[position] and matches(call, wanted[position]) and 1 or 0)
  end
  if not wanted[position] then return end
  local after = position > 1 and (" after '%s'"):format(wanted[position - 1]) or ""
  error(("expected '%s'%s; %s"):format(wanted[position], after, trail(log)), 0)
end

return calls

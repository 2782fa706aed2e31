-- A service that is called by hand, outside any run: at the prompt, or by a drill's `state`.

local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local url = require "skald.url"

local hand_service = {}

---@class HandService
---@field name string
---@field package client Session
---@field is_plain boolean it was declared with no options
local Service = {}
Service.__index = Service

---@return string
function Service:__tostring() return ("service '%s'"):format(self.name) end

---@param self HandService
---@param call table
---@return any body
local function send(self, call)
  if getmetatable(self) ~= Service then
    exit.usage("call a service with a colon, as in service:%s(...)", call.method:lower())
  end
  local target = ("/v1/services/%s/call"):format(url.escape(self.name))
  local reply = self.client:request { method = "POST", target = target, body = json.encode(call) }
  local body, problem = json.decode(reply.text)
  if problem then body = reply.text ~= "" and reply.text or nil end
  local accept, accepted = (call.options or {}).accept, reply.status // 100 == 2
  for _, status in ipairs(type(accept) == "table" and accept or { accept }) do
    accepted = accepted or status == reply.status
  end
  if not accepted then
    error {
      status = reply.status,
      body = body,
      message = ("%s answered %d: %s"):format(self.name, reply.status, reply.text:sub(1, 2000)),
    }
  end
  return body, reply.status
end

---@param path string
---@param given table?
function Service:get(path, given)
  return send(self, { method = "GET", path = path, options = given })
end

for _, method in ipairs { "POST", "PUT", "PATCH", "DELETE" } do
  Service[method:lower()] = function(self, path, body, given)
    return send(self, { method = method, path = path, body = body, options = given })
  end
end

---@param client Session
---@param name string
---@param settings table?
---@return HandService
function hand_service.new(client, name, settings)
  return setmetatable({ name = name, client = client, is_plain = settings == nil }, Service)
end

---@param value any
---@return boolean
function hand_service.is_service(value) return getmetatable(value) == Service end

return hand_service

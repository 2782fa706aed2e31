-- The API requests that more than one tool makes.

local json = require "skald.json"
local url = require "skald.url"

local requests = {}

---@param script Script
---@param file string? that it has come from, in a server's folder
---@return Request
function requests.deploy(script, file)
  local query = file and "?file=" .. url.escape(file) or ""
  local target = "/v1/sagas/" .. url.escape(script.name) .. query
  return { method = "PUT", target = target, body = script.bundle }
end

---@param name string
---@param bundle string? nil takes the hook away
---@return Request
function requests.set_hook(name, bundle)
  local target = "/v1/hooks/" .. url.escape(name)
  return { method = bundle and "PUT" or "DELETE", target = target, body = bundle }
end

---Of a deployed saga, or of a bundle that this run alone will use.
---@param what { name: string, bundle: string? }
---@param input string JSON
---@param key string?
---@param query table<string, string>?
---@return Request
function requests.start(what, input, key, query)
  local path = what.bundle and "/v1/runs" or ("/v1/sagas/%s/runs"):format(url.escape(what.name))
  return {
    method = "POST",
    target = query and path .. "?" .. url.build_query(query) or path,
    key = url.quoted_key(key),
    body = what.bundle and json.encode { source = what.bundle, input = input } or input,
  }
end

---@param id string a run's
---@param name string
---@param payload string JSON
---@param key string?
---@return Request
function requests.signal(id, name, payload, key)
  local target = ("/v1/runs/%s/signals/%s"):format(id, url.escape(name))
  return { method = "POST", target = target, key = url.quoted_key(key), body = payload }
end

---@param value any
---@return string # JSON, in which nil is an empty object
function requests.payload(value) return json.encode(value == nil and {} or value) end

return requests

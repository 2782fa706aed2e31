-- Runs a service's `prepare` on a request that is about to be sent. Only what is sent changes: the
-- call's key, its record in the journal and "the same bytes" all go by the request as it was.

local attempt = package.loaded["skald.attempt"]
local cache = require "saga.cache"
local options = require "skald.options"
local request = require "saga.request"
local secrets = require "skald.secrets"
local url = require "skald.url"

local prepare = {}

---@class saga.Request
---@field method string
---@field url string
---@field target string the URL's path and query
---@field headers table<string, string>
---@field body string?
---@field time integer seconds since 1970
---@field secrets table<string, string>
---@field cache saga.Cache

---@class saga.Prepared
---@field request saga.Request
---@field target string below the base URL
---@field body string?
---@field headers string NUL-terminated entries
---@field credentials table<string, true> in its headers

---@type table<thread, boolean>
local preparing = setmetatable({}, { __mode = "k" })
local WHILE_PREPARING = setmetatable(
  {},
  { __close = function() preparing[coroutine.running()] = nil end }
)

---A call from inside `prepare` fetches a credential.
---@return boolean
function prepare.is_running() return preparing[coroutine.running()] == true end

---@param given saga.Request as `prepare` has left it
---@param base string
---@param site Site
---@return string
local function target_of(given, base, site)
  local address = options.string(given.url, options.inside(site, "url"))
  if address:sub(1, #base + 1) ~= base .. "/" then
    options.refuse(site, "has a url that is not under the service's base URL")
  end
  return request.escape_target(address:sub(#base + 1))
end

-- By a header's name; there are few.
local IS_CREDENTIAL = setmetatable({}, {
  __index = function(known, name)
    known[name] = secrets.is_credential(name)
    return known[name]
  end,
})

local FIELDS = {}
for name in ("method url target headers body time secrets cache"):gmatch "%S+" do
  FIELDS[name] = true
end

local SITE = { label = "the request that `prepare` leaves" }
local HEADERS, BODY = options.inside(SITE, "headers"), options.inside(SITE, "body")

---@param headers table<string, string>
---@return table<string, true>
local function credentials_in(headers)
  local found = {}
  for name, value in pairs(headers) do
    local word = IS_CREDENTIAL[name] and value:reverse():match "^%S*":reverse()
    if secrets.can_be_blanked(word) then found[word] = true end
  end
  return found
end

---@param service saga.Service
---@param call saga.Call
---@param headers table<string, string>
---@return saga.Prepared
function prepare.run(service, call, headers)
  local profile = secrets.profile(attempt.fact "profiles", service.name)
  local address, target = profile.url .. call.target, profile.path .. call.target
  local given = {
    method = call.method,
    url = address,
    target = target,
    headers = url.caseless(headers),
    body = call.body,
    time = attempt.fact "now" // 1000,
    secrets = profile.secrets,
    cache = cache.of(service.name),
  }
  given.headers["content-type"] = rawget(given.headers, "content-type")
    or call.body and "application/json"
  local _ <close> = WHILE_PREPARING
  preparing[coroutine.running()] = true
  local returned = service.prepare(given)
  if type(returned) == "table" and returned ~= given then
    options.refuse(SITE, "is the one that it was given; change that, and return nothing")
  end
  for name in pairs(given) do
    if not FIELDS[name] then
      options.refuse(SITE, "has `%s`; it may change url, headers and body", name)
    end
  end
  if given.method ~= call.method or given.target ~= target then
    options.refuse(SITE, "has another method or target; it may change url, headers and body")
  end
  local checked = request.check_headers(given.headers, HEADERS)
  return {
    request = given,
    target = given.url == address and call.target or target_of(given, profile.url, SITE),
    body = given.body ~= nil and options.string(given.body, BODY) or nil,
    headers = request.header_entries(checked),
    credentials = credentials_in(checked),
  }
end

return prepare

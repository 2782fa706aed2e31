-- One service's settings: checks them as skald.conf or a participant gives them, and puts them as the
-- engine takes them. Most may be secrets, so no message shows a value.

local crypto = require "skald.crypto"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local secrets = require "skald.secrets"
local url = require "skald.url"

local service_settings = {}

---@type Checker
function service_settings.base_url(value, site)
  return url.base(options.string(value, site)) or options.refuse(site, "must be %s", url.BASE_RULE)
end

---@type Checker
local function secret(value, site)
  return type(value) == "string" and value or options.refuse(site, "must be a string")
end

local check_headers = options.map_of(
  function(value, site)
    return url.header_entry(site.key, secret(value, site)) and value
      or options.refuse(site, "has a character that HTTP does not allow in a header")
  end
)

---@class OAuthSettings
---@field token_url string a URL, or a path under the service's
---@field client_id string
---@field client_secret string?
---@field scope string?
---@field credentials "basic"|"body"|nil
---@field form table<string, string>?

local oauth_fields = options.record {
  token_url = function(value, site)
    local is_sound = not secret(value, site):find "[#%s%c]"
      and (value:find "^/" or url.base(value:match "^[^?]*"))
    return is_sound and value
      or options.refuse(site, "must be an http:// or https:// URL, or a path")
  end,
  client_id = secret,
  client_secret = secret,
  scope = options.string,
  credentials = options.one_of { basic = true, body = true },
  form = options.map_of(secret),
}

---@type Checker
local function oauth(value, site)
  local checked = oauth_fields(value, site)
  for _, name in ipairs { "token_url", "client_id" } do
    if not checked[name] then options.refuse(site, "needs a `%s`", name) end
  end
  return checked
end

---Those that a participant can have too, for when it stands in for the service.
service_settings.OF_A_STAND_IN = { secrets = options.map_of(secret), oauth = oauth }

local check_fields = options.record(options.merge(service_settings.OF_A_STAND_IN, {
  url = service_settings.base_url,
  headers = check_headers,
  timeout = options.timeout,
  concurrency = options.integer(1, 65536),
  queue = options.integer(0, 10000000),
  breaker = function(value, site)
    if value == false then return { failures = 0 } end
    return options.record { failures = options.integer(2, 1000000), wait = options.timeout }(
      value,
      site
    )
  end,
  tls = options.record { ca = options.string, certificate = options.string, key = options.string },
}))

---@type Checker
function service_settings.check(value, site)
  if type(value) == "string" then return { url = service_settings.base_url(value, site) } end
  local service = check_fields(value, site)
  if service.oauth and url.caseless(service.headers or {}).authorization then
    options.refuse(site, "has both `oauth` and an Authorization header")
  end
  return service
end

---No real token is fetched for a participant, and its own secrets go first.
---@param service table?
---@param own table? the participant's
---@param address string
---@return table
function service_settings.stand_in(service, own, address)
  local merged = options.merge(service, { url = address })
  merged.oauth, merged.secrets =
    (own or {}).oauth, options.merge(merged.secrets, (own or {}).secrets)
  return merged
end

---As RFC 6749 has it in section 2.3.1.
---@param settings OAuthSettings
---@return string
local function basic_credentials(settings)
  return crypto.base64(
    url.escape(settings.client_id) .. ":" .. url.escape(settings.client_secret or "")
  )
end

---@param service table
---@return table # as GrantSettings in bindings/http/oauth.h
local function grant_of(service)
  local settings = service.oauth
  local form =
    options.merge({ grant_type = "client_credentials", scope = settings.scope }, settings.form)
  local headers = url.header_entry("Content-Type", "application/x-www-form-urlencoded")
    .. url.header_entry("Accept", "application/json")
  if settings.credentials == "body" or not settings.client_secret then
    form.client_id, form.client_secret = settings.client_id, settings.client_secret
  else
    headers = headers .. url.header_entry("Authorization", "Basic " .. basic_credentials(settings))
  end
  local origin, target = settings.token_url:match "^(%a+://[^/?]*)(.*)$"
  return {
    origin = origin or service.url,
    target = target or settings.token_url,
    headers = headers,
    body = url.build_query(form),
  }
end

---@param service table
---@return string[] # what is blanked out of every reply
local function credentials_of(service)
  local found = {}
  for name, value in pairs(service.headers or {}) do
    found[#found + 1] = secrets.is_credential(name) and value:match "%S+$" or nil
  end
  for name, value in pairs(service.secrets or {}) do
    found[#found + 1] = (secrets.is_credential(name) or name:lower():find "key$") and value or nil
  end
  found[#found + 1] = service.oauth and service.oauth.client_secret
  return found
end

---@param values string[]
---@return string # NUL-terminated entries
function service_settings.to_blank(values)
  local entries = {}
  for _, value in ipairs(values) do
    entries[#entries + 1] = secrets.can_be_blanked(value)
        and names.entries(secrets.spellings(value))
      or nil
  end
  return table.concat(entries)
end

---@param services table<string, table> by name, each with a URL
---@return { services: table[], profiles: string, credentials: string }
function service_settings.for_engine(services)
  local list, profiles, credentials = {}, {}, {}
  for i, name in ipairs(names.sorted(services)) do
    local service, headers = services[name], {}
    for n, header in ipairs(names.sorted(service.headers or {})) do
      headers[n] = url.header_entry(header, service.headers[header])
    end
    list[i] = options.merge(
      service,
      { name = name, headers = table.concat(headers), grant = service.oauth and grant_of(service) }
    )
    profiles[name] =
      { url = service.url:gsub("^(%a+://)[^/]*@", "%1"):gsub("/+$", ""), secrets = service.secrets }
    credentials[i] = service_settings.to_blank(credentials_of(service))
  end
  return {
    services = list,
    profiles = json.encode(profiles),
    credentials = table.concat(credentials),
  }
end

return service_settings

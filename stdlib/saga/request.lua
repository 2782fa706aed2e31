-- Turns a call's arguments into bytes. The same arguments give the same bytes in every process, and
-- whatever text they hold, the request stays under its service's base URL with its headers intact.

local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local url = require "skald.url"

local request = {}

---@type Checker
local function scalar(value, site)
  local kind = json.type(value)
  if kind == "string" then return value end
  if kind == "integer" or kind == "number" or kind == "exact" or kind == "boolean" then
    return json.encode(value)
  end
  return options.expected(
    site,
    "a string, number or boolean",
    value == json.null and "null" or value
  )
end

local MOST_BRACKETS = 16

---@param flat table<string, string|string[]>
---@param name string
---@param value any
---@param site Site
---@param depth integer
local function flatten(flat, name, value, site, depth)
  local kind = json.type(value)
  if depth > MOST_BRACKETS then
    options.refuse(site, "is nested more than %d deep", MOST_BRACKETS)
  end
  if kind == "array" and depth == 0 and type(value[1]) ~= "table" then
    flat[name] = options.list_of(scalar)(value, site)
  elseif kind == "array" or kind == "object" then
    (kind == "array" and options.list_of or options.map_of)(function(member, inner)
      local key = kind == "array" and inner.key - 1 or inner.key
      flatten(flat, ("%s[%s]"):format(name, key), member, inner, depth + 1)
    end)(value, site)
  elseif kind ~= "null" then
    flat[name] = scalar(value, site)
  end
end

---Of a query or form. Tables nest with brackets, but a plain list at the top repeats its name.
---@type Checker
local function fields(value, site)
  local flat = {}
  options.map_of(function(member, inner) flatten(flat, inner.key, member, inner, 0) end)(
    value,
    site
  )
  return flat
end

---@param given table
---@return string
function request.encode_form(given) return url.build_query(fields(given, { label = "the form" })) end

local check_scalars = options.map_of(scalar)

---@type Checker
function request.check_headers(value, site)
  for name, each in next, names.filled(options.table(value, site)) do
    if type(name) ~= "string" or type(each) ~= "string" then return check_scalars(value, site) end
  end
  return value
end

local status = options.integer(200, 599)

---@type Checker
function request.check_accepted(value, site)
  return value == "done" and value or options.expected(site, "'done'", value)
end

local check_options = options.record {
  path = options.table,
  query = fields,
  form = fields,
  headers = request.check_headers,
  accept = function(value, site)
    local accepted = {}
    for _, each in
      ipairs(options.list_of(status)(type(value) == "table" and value or { value }, site))
    do
      accepted[each] = true
    end
    return accepted
  end,
  accepted = request.check_accepted,
  readonly = options.boolean,
  raw = options.boolean,
  key = scalar,
}

local SITE, RAW_BODY = { label = "the call" }, { label = "a raw body" }

---@param given table
---@return table
function request.check_options(given)
  local is_only_raw = type(given) == "table" and next(given) == "raw" and not next(given, "raw")
  return is_only_raw and given.raw == true and given or check_options(given, SITE)
end

-- Of a target, and of a call's own headers. libcurl gives up on 1 MiB in all, and only once it has
-- connected, which would leave the call's effect unknown.
local MOST_HEAD_KIB = 256

---@param bytes string
---@param what string
---@return string bytes
local function within_limit(bytes, what)
  if #bytes <= MOST_HEAD_KIB << 10 then return bytes end
  return options.refuse(SITE, "has %s past the size limit of %d KiB", what, MOST_HEAD_KIB)
end

---@param path string
---@param values table?
---@return string
local function fill_in(path, values)
  return (
    path:gsub("{([^{}/]*)}", function(name)
      local site = options.inside(options.inside(SITE, "path"), name)
      if not values or values[name] == nil then
        options.refuse(
          site,
          "is missing for %s%s",
          path,
          values and "" or "; options come after any body"
        )
      end
      local value = scalar(values[name], site)
      if value == "" then options.refuse(site, "is empty, which would name another route") end
      return url.escape(value)
    end)
  )
end

-- Servers differ in what they decode and split on before they resolve "..", so this looks at the
-- path as the most eager of them would.
---@param target string
---@return string
function request.escape_target(target)
  target = within_limit(url.escape(target, "[^%w._~!$&'()*+,;=:@/?%%-]"), "a path and query")
  local path = target:match "^[^?]*"
  if (url.unescape(url.unescape(path)) .. "/"):find "[/\\]%.%.?[/\\;]" then
    options.refuse(
      SITE,
      "has a path with a '.' or '..' segment, which could leave its service: %s",
      path
    )
  end
  return target
end

---@param path any
---@param checked table
---@return string
function request.target(path, checked)
  if type(path) ~= "string" or path:byte() ~= 47 then
    options.expected({ label = "a call's path" }, "a string that starts with '/'", path)
  end
  if path:find "[^%w/_-]" then path = request.escape_target(fill_in(path, checked.path)) end
  local query = checked.query and url.build_query(checked.query) or ""
  if query ~= "" then path = path .. (path:find("?", 1, true) and "&" or "?") .. query end
  return within_limit(path, "a path and query")
end

local RESERVED = {
  ["host"] = true,
  ["content-length"] = true,
  ["transfer-encoding"] = true,
  ["connection"] = true,
  ["traceparent"] = true,
}

---@param headers table<string, string>
---@return string # NUL-terminated entries
function request.header_entries(headers)
  local entries = {}
  for name, value in pairs(headers) do
    local lower = name:lower()
    if RESERVED[lower] or lower:sub(1, 5) == "saga-" then
      options.refuse(SITE, "cannot set the header '%s'", name)
    end
    entries[#entries + 1] = url.header_entry(name, value)
      or options.refuse(SITE, "has a character in its header '%s' that HTTP does not allow", name)
  end
  table.sort(entries)
  return within_limit(table.concat(entries), "headers")
end

---@class saga.KeyStyle
---@field header string
---@field is_quoted boolean

---@type saga.KeyStyle
request.USUAL_KEY = { header = "Idempotency-Key", is_quoted = true }

---@param checked table
---@param style saga.KeyStyle
---@param key string?
---@return table<string, string>
function request.headers(checked, style, key)
  local headers = {}
  for name, value in pairs(checked.headers or {}) do
    if name:lower() == style.header:lower() then
      options.refuse(SITE, "cannot set the header '%s'; use the option `key`", name)
    end
    headers[name] = value
  end
  if key == "" then options.refuse(SITE, "has an empty key") end
  headers[style.header] = style.is_quoted and url.quoted_key(key) or key
  if checked.form and not url.caseless(headers)["Content-Type"] then
    headers["Content-Type"] = "application/x-www-form-urlencoded"
  end
  return headers
end

---@param body any
---@param checked table
---@return string?
function request.body(body, checked)
  if checked.raw then return options.string(body, RAW_BODY) end
  if not checked.form then return body ~= nil and json.encode(body) or nil end
  if body ~= nil then options.refuse(SITE, "has both a body and a form; pass nil as the body") end
  return url.build_query(checked.form)
end

return request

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

local fields = options.map_of(function(value, site)
  if value == json.null then return nil end
  return (type(value) == "table" and options.list_of(scalar) or scalar)(value, site)
end)

local status = options.integer(200, 599)

---@type Checker
function request.check_accepted(value, site)
  return value == "done" and value or options.expected(site, "'done'", value)
end

local check_options = options.record {
  path = options.table,
  query = fields,
  form = fields,
  headers = options.map_of(scalar),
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
  key = scalar,
}

local SITE = { label = "the call" }

---@param given table
---@return table
function request.check_options(given) return check_options(given, SITE) end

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
---@param path string
local function check_stays_inside(path)
  local decoded = url.unescape(url.unescape(path))
  if (decoded .. "/"):find "[/\\]%.%.?[/\\;]" then
    options.refuse(
      SITE,
      "has a path with a '.' or '..' segment, which could leave its service: %s",
      path
    )
  end
end

---@param path any
---@param checked table
---@return string
function request.target(path, checked)
  if type(path) ~= "string" or path:byte() ~= 47 then
    options.expected({ label = "a call's path" }, "a string that starts with '/'", path)
  end
  if path:find "[^%w/_-]" then
    path = url.escape(fill_in(path, checked.path), "[^%w._~!$&'()*+,;=:@/?%%-]")
    check_stays_inside(path:match "^[^?]*")
  end
  local query = checked.query and url.build_query(checked.query) or ""
  if query == "" then return path end
  return path .. (path:find("?", 1, true) and "&" or "?") .. query
end

local RESERVED = {
  ["host"] = true,
  ["content-length"] = true,
  ["transfer-encoding"] = true,
  ["connection"] = true,
  ["idempotency-key"] = true,
  ["traceparent"] = true,
}

---@param name string
---@param value string
---@return string
local function header_entry(name, value)
  return url.header_entry(name, value)
    or options.refuse(SITE, "has a character in its header '%s' that HTTP does not allow", name)
end

---@param checked table
---@return string # NUL-terminated entries
function request.headers(checked)
  local entries = {}
  for _, name in ipairs(names.sorted(checked.headers or {})) do
    if RESERVED[name:lower()] or name:lower():find "^saga%-" then
      local hint = name:lower() == "idempotency-key" and "; use the option `key`" or ""
      options.refuse(SITE, "cannot set the header '%s'%s", name, hint)
    end
    entries[#entries + 1] = header_entry(name, checked.headers[name])
  end
  if checked.key then
    if checked.key == "" then options.refuse(SITE, "has an empty key") end
    local quoted = '"' .. checked.key:gsub('["\\]', "\\%0") .. '"'
    entries[#entries + 1] = header_entry("Idempotency-Key", quoted)
  end
  if checked.form then
    entries[#entries + 1] = header_entry("Content-Type", "application/x-www-form-urlencoded")
  end
  return table.concat(entries)
end

---@param body any
---@param checked table
---@return string?
function request.body(body, checked)
  if not checked.form then return body ~= nil and json.encode(body) or nil end
  if body ~= nil then options.refuse(SITE, "has both a body and a form; pass nil as the body") end
  return url.build_query(checked.form)
end

return request

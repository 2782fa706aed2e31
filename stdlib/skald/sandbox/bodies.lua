-- The sandbox entry that reads the bodies of API requests, so that they get exact JSON and good
-- errors. Each reader returns flat JSON for the C side, with any payload as a string.

local failure = require "saga.failure"
local faults = require "skald.faults"
local json = require "skald.json"
local options = require "skald.options"
local request = require "saga.request"
local source = require "skald.source"
local text = require "skald.text"
local url = require "skald.url"

local entry = {}

local SITE = { label = "the body" }
local DEFAULT_RATE = 100

---@param body string? none means {}
---@return any
---@return string? problem
local function decode(body) return json.decode((body or "") == "" and "{}" or body) end

---@param body string?
---@return table
local function decode_object(body)
  local value, problem = decode(body)
  if problem then options.refuse(SITE, "is not valid JSON: %s", problem) end
  if json.type(value) ~= "object" then options.refuse(SITE, "must be a JSON object") end
  return value
end

---@param most integer bytes
---@return Checker
local function words(most)
  return function(value, site)
    if value == json.null then return nil end
    if #options.string(value, site) > most then
      options.refuse(site, "is longer than %d bytes", most)
    end
    return value:find "%S" and value or nil
  end
end

local WHO_AND_WHY = { by = words(200), reason = words(2000) }

---@param fields table<string, Checker>
---@param complete? fun(checked: table)
---@return fun(body: string?, caller: string?): string
local function operator_reader(fields, complete)
  local check = options.record(options.merge(WHO_AND_WHY, fields))
  return function(body, caller)
    local checked = check(decode_object(body), SITE)
    checked.by = checked.by or (caller and "api@" .. caller or "api")
    if complete then complete(checked) end
    return json.encode(checked)
  end
end

local ON_A_STEP = { step = words(10000), data = json.encode }

entry.pause = operator_reader {}
entry.cancel = operator_reader { data = json.encode }
entry.rollback = operator_reader { version = words(64) }

-- The version to move a run to first.
local TARGET = { latest = options.boolean, version = words(64), source = options.string }

entry.retry = operator_reader(options.merge(ON_A_STEP, TARGET))
entry.step =
  operator_reader(options.merge(TARGET, { fail = options.one_of(faults.WHILE_STEPPING) }))
entry.continue = operator_reader(TARGET)
entry.migrate = operator_reader(
  options.merge(TARGET, { data = json.encode, dry_run = options.boolean }),
  function(checked)
    checked.latest = true -- unless it names another
  end
)
entry.skip = operator_reader(ON_A_STEP, function(checked)
  if not checked.reason then
    error("a skip needs a reason, which goes into the run's journal", 0)
  end
end)

---Left out, it would match every dead letter.
---@param most integer bytes
---@return Checker
local function criterion(most)
  return function(value, site)
    if value == json.null then return nil end
    return words(most)(value, site) or options.refuse(site, "is blank; leave it out to match all")
  end
end

local FILTER = {
  saga = criterion(128),
  step = criterion(10000),
  kind = options.one_of(failure.KINDS),
  code = criterion(2000),
}

---@type Checker
local function rate(value, site)
  if type(value) ~= "number" or value < 0.001 then
    options.expected(site, "a number of letters a second, from 0.001", value)
  end
  return value
end

entry.replay = operator_reader(
  options.merge(FILTER, { filter = options.record(FILTER), rate = rate }),
  function(checked)
    for name, value in pairs(checked.filter or {}) do
      checked[name] = value
    end
    checked.filter, checked.rate = nil, checked.rate or DEFAULT_RATE
  end
)

---@param body string?
---@return string
function entry.callback(body)
  local given = decode_object(body)
  options.boolean(given.ok, options.inside(SITE, "ok"))
  if given.ok then
    return json.encode {
      ok = true,
      result = given.result ~= nil and json.encode(given.result) or nil,
    }
  end
  local function said(value)
    if value == nil or value == json.null then return nil end
    return failure.clipped(type(value) == "string" and value or json.encode(value))
  end
  local code = said(given.code) or "rejected"
  return json.encode { code = code, message = said(given.message) or code }
end

---At ctx.callback_url, which a provider may call with a body of its own.
---@param body string?
---@return string
function entry.news(body)
  local news, problem = decode(body)
  if not problem and json.type(news) == "object" and type(news.ok) == "boolean" then
    return entry.callback(body)
  end
  if problem then
    local is_form = body:find "^[^%s=<{]+=%S*$"
    news = is_form and {} or text.mend(body)
    for name, value in pairs(is_form and url.parse_query(body) or {}) do
      news[text.mend(name)] = text.mend(value)
    end
  end
  return json.encode { news = json.encode(news) }
end

local check_bundle =
  options.record { main = options.string, files = options.map_of(options.string) }

---A bundle in its canonical form, from a bundle or from the text of one script or Seata machine.
---@param body string?
---@return string
function entry.bundle(body)
  local given = json.decode(body or "")
  local is_object = json.type(given) == "object"
  local main = is_object and "saga.json" or "saga.lua"
  local bundle = is_object and not (given.States or given.nodes) and check_bundle(given, SITE)
    or { main = main, files = { [main] = body or "" } }
  if not (bundle.files or {})[bundle.main] then
    options.refuse(SITE, "must have `main`, and that among its `files`")
  end
  for name, content in pairs(bundle.files) do
    bundle.files[name] = source.normalize(name, content)
  end
  return json.encode { source = json.encode(bundle) }
end

local check_call = options.record {
  method = options.one_of { GET = true, POST = true, PUT = true, PATCH = true, DELETE = true },
  path = options.string,
  body = options.any,
  options = request.check_options,
}

---A call by hand, built as a script's would be.
---@param body string?
---@return string
function entry.call(body)
  local call = check_call(decode_object(body), SITE)
  local checked = call.options or {}
  return json.encode {
    method = call.method or "GET",
    target = request.target(call.path, checked),
    body = request.body(call.body, checked),
    headers = request.header_entries(request.headers(checked, request.USUAL_KEY, checked.key)),
    has_key = checked.key ~= nil,
  }
end

---The canonical form of a start's input, if it has one.
---@param body string?
---@return string
function entry.input(body)
  local input, problem = decode(body)
  return json.encode { input = not problem and json.encode(input) or "" }
end

---@param body string?
---@return string
function entry.signal(body)
  local payload, problem = decode(body)
  if problem then error("the payload is not valid JSON: " .. problem, 0) end
  return json.encode { payload = json.encode(payload) }
end

---@param problem any
---@return string
function entry.explain(problem) return tostring(problem) end

return entry

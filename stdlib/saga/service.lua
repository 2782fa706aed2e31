-- A script's handle on a participant: makes calls, and sorts what comes back into the failure kinds.
-- Every answered call gets a verdict in the attempt's ledger before the script can catch anything.

local attempt = package.loaded["skald.attempt"] -- a participant has none
local failure = require "saga.failure"
local json = require "skald.json"
local options = require "skald.options"
local prepare = require "saga.prepare"
local request = require "saga.request"
local secrets = require "skald.secrets"
local text = require "skald.text"
local url = require "skald.url"

local service = {}

---@type table<string, boolean> the names of the services that scripts have declared
service.declared = {}

local KEPT_BYTES = 2048 -- of a request or reply, in the journal
local NO_OPTIONS = {}

---@alias saga.Send fun(self: saga.Service, path: string, body: any, options: table?): any, saga.Response

---@class saga.Service
---@field name string
---@field accepted string?
---@field classify? fun(response: saga.Response, request: saga.Request?): string?, string?, string?, boolean?
---@field prepare? fun(request: saga.Request)
---@field key_style saga.KeyStyle? unless it is the usual one
---@field post saga.Send
---@field put saga.Send
---@field patch saga.Send
---@field delete saga.Send
local Service = {}
Service.__index = Service

---@class saga.Response
---@field status integer
---@field body any decoded, if it is JSON
---@field text string
---@field headers table<string, string>
---@field package head string
local Response = {}

---@param name string
---@return any
function Response:__index(name)
  if name ~= "headers" then return nil end
  self.headers = url.parse_headers(self.head)
  return self.headers
end

---@class saga.Call
---@field service saga.Service
---@field method string
---@field target string
---@field body string?
---@field is_private boolean? it fetches a credential, so nothing of it is kept
---@field prepared saga.Prepared?
---@field is_healthy boolean? its failure is no sign of an outage

---@param bytes string?
---@param most integer?
---@return string?
local function kept(bytes, most)
  most = most or KEPT_BYTES
  return bytes and text.mend(#bytes > most and bytes:sub(1, most) .. "..." or bytes)
end

---@param call saga.Call
---@param fields saga.Failure
---@param response saga.Response?
---@param retry_after integer?
local function fail(call, fields, response, retry_after)
  local detail = {
    request = {
      service = call.service.name,
      method = call.method,
      path = kept(call.target),
      body = kept(call.body),
    },
    reply = response and { status = response.status, body = kept(response.text) },
  }
  if response then
    fields.status, fields.body = response.status, response.body
  end
  failure.raise(
    fields,
    { detail = not call.is_private and detail or nil, retry_after = retry_after }
  )
end

---@param call saga.Call
---@param what string
---@return string
local function about(call, what)
  return ("%s %s %s: %s"):format(
    call.service.name,
    call.method,
    kept(call.target:match "^[^?]*", 200),
    what
  )
end

local KIND_OF_SILENCE = { unsent = "unavailable", unanswered = "timeout", unreadable = "error" }
local KIND_OF_STATUS =
  { [408] = "timeout", [425] = "timeout", [412] = "conflict", [429] = "unavailable" }

---@param status integer
---@return string
local function kind_of(status)
  -- These may only mean that the participant is still busy with our own earlier send.
  if (status == 409 or status == 412) and attempt.in_doubt() then return "timeout" end
  return KIND_OF_STATUS[status] or status // 100 == 4 and "rejected" or "error"
end

---The first of the named members that holds text, as participants commonly explain a refusal.
---@param body any
---@param ... string
---@return string?
local function stated(body, ...)
  if json.type(body) ~= "object" then return nil end
  for _, name in ipairs { ... } do
    local kind = json.type(body[name])
    if kind == "string" or kind == "integer" then return kept(tostring(body[name]), 500) end
  end
  return stated(body.error, ...)
end

---@param call saga.Call
---@param response saga.Response
---@param kind string
---@param code any
---@param message any
---@return saga.Failure
local function refusal(call, response, kind, code, message)
  local status = response.status
  local answer = "answered "
    .. status
    .. (status // 100 == 3 and ", and redirects are not followed" or "")
  return {
    kind = kind,
    code = code and kept(tostring(code), 500)
      or stated(response.body, "code", "error", "reason")
      or "http_" .. status,
    message = message and kept(tostring(message), 500)
      or stated(response.body, "message", "detail")
      or about(call, answer),
  }
end

---Decodes the body. One that is not JSON is text, and also a failure if it was meant to be JSON.
---@param call saga.Call
---@param response saga.Response
---@return saga.Failure?
local function read_body(call, response)
  if response.text == "" then return nil end
  local body, problem = json.decode(response.text)
  if not problem then
    response.body = body
    return nil
  end
  response.body = text.mend(response.text)
  local declared = response.headers["content-type"]
  if declared and not declared:lower():find "json" then return nil end
  if not declared and not response.text:find "^%s*[{[]" then return nil end
  return {
    kind = "error",
    code = "unreadable",
    message = about(call, "its reply is not valid JSON: " .. problem),
  }
end

local check_verdict = options.one_of(options.merge(failure.KINDS, { ok = true }))

---@param call saga.Call
---@param response saga.Response
---@param checked table
---@return saga.Failure|"later"|nil # nil for a success
local function judge(call, response, checked)
  local unreadable, status = read_body(call, response), response.status
  if call.is_private and status // 100 == 4 then return refusal(call, response, "unavailable") end
  if call.service.classify and not call.is_private then
    local kind, code, message, is_healthy =
      call.service.classify(response, call.prepared and call.prepared.request)
    if kind and check_verdict(kind, { label = "what classify returns" }) == "ok" then return nil end
    call.is_healthy = is_healthy
    if kind then return refusal(call, response, kind, code, message) end
  end
  if status // 100 ~= 2 then return refusal(call, response, kind_of(status)) end
  if status ~= 202 or checked.accepted or call.service.accepted then return unreadable end
  if checked.accept and checked.accept[202] then return unreadable end
  local _, phase = attempt.position()
  return (phase == "probe" or call.is_private) and refusal(call, response, "timeout") or "later"
end

---For a service with a `prepare` or a key style, and for the calls that a `prepare` makes.
---@param call saga.Call
---@param checked table
---@return integer? status and the rest of what attempt.send returns
local function send_dressed(call, checked)
  local self, method, target = call.service, call.method, call.target
  local key = checked.key
    or not call.is_private and attempt.next_key(self.name, method, target)
    or nil
  local headers = request.headers(checked, self.key_style or request.USUAL_KEY, key)
  call.prepared = self.prepare and not call.is_private and prepare.run(self, call, headers) or nil
  local sent = call.prepared or { headers = request.header_entries(headers) }
  local writes = method ~= "GET" and not checked.readonly and not call.is_private
  local status, reply, head, retry_after = attempt.send(
    self.name,
    method,
    target,
    call.body,
    sent.headers,
    writes,
    checked.key or true,
    call.is_private,
    sent.target,
    sent.body
  )
  if not reply then return send_dressed(call, checked) end -- its OAuth token was stale
  reply = secrets.conceal(reply, sent.credentials or NO_OPTIONS)
  return status, (status or 0) // 100 == 2 and reply or secrets.conceal(reply), head, retry_after
end

---@param call saga.Call
---@param checked table
---@return integer? status and the rest of what attempt.send returns
local function transmit(call, checked)
  local self, method = call.service, call.method
  call.is_private = prepare.is_running()
  if self.prepare or self.key_style or call.is_private then return send_dressed(call, checked) end
  local headers = (checked.headers or checked.key or checked.form)
    and request.header_entries(request.headers(checked, request.USUAL_KEY, checked.key))
  local writes = method ~= "GET" and not checked.readonly
  return attempt.send(self.name, method, call.target, call.body, headers, writes, checked.key)
end

---@param self saga.Service
---@param method string
---@param path string
---@param body any
---@param given table?
---@return any body
---@return saga.Response
local function send(self, method, path, body, given)
  if getmetatable(self) ~= Service then
    error(("call a service with a colon, as in service:%s(...)"):format(method:lower()), 0)
  end
  local checked = given == nil and NO_OPTIONS or request.check_options(given)
  local call = {
    service = self,
    method = method,
    target = request.target(path, checked),
    body = request.body(body, checked),
    is_private = false,
  }
  local status, reply, head, retry_after = transmit(call, checked)
  local response = status and setmetatable({ status = status, text = reply, head = head }, Response)
  local verdict = not status
      and { kind = KIND_OF_SILENCE[head], code = head, message = about(call, reply) }
    or judge(call, response, checked)
  if type(verdict) == "table" then
    attempt.report(self.name, verdict.kind, verdict.code, verdict.message, call.is_healthy)
    if not (checked.accept and checked.accept[status]) then
      fail(call, verdict, response, retry_after)
    end
  else
    attempt.report(self.name)
    if verdict == "later" then attempt.defer() end
  end
  return response.body, response
end

---@param path string
---@param given table?
---@param surplus nil
---@return any body
---@return saga.Response
function Service:get(path, given, surplus)
  if surplus ~= nil then error("get has no body: its options are its second argument", 0) end
  return send(self, "GET", path, nil, given)
end

---For a listener: stores a POST, which is sent until it gets a 2xx.
---@param path string
---@param body any
function Service:notify(path, body)
  if getmetatable(self) ~= Service then
    error("call it with a colon, as in service:notify(...)", 0)
  end
  if self.prepare then error("notify cannot run a service's `prepare`; use a detached step", 0) end
  attempt.notify(
    self.name,
    request.target(path, NO_OPTIONS),
    json.encode(body == nil and {} or body)
  )
end

for _, method in ipairs { "POST", "PUT", "PATCH", "DELETE" } do
  Service[method:lower()] = function(self, path, body, given)
    return send(self, method, path, body, given)
  end
end

local check_settings = options.record {
  accepted = request.check_accepted,
  classify = options.fn,
  prepare = options.fn,
  idempotency_header = function(value, site)
    return url.header_entry(options.string(value, site), "") and value
      or options.expected(site, "the name of a header", value)
  end,
  quote_key = options.boolean,
}

---@param name string
---@param settings table?
---@return saga.Service
function service.declare(name, settings)
  local site = options.declaration("service", name, "[=/]")
  if not attempt then options.refuse(site, "cannot be used by a participant or a hook") end
  if attempt.position() and not service.declared[name] then
    options.refuse(site, "must be declared when the script loads, outside any step")
  end
  service.declared[name] = true
  local self = options.merge(check_settings(settings or {}, site), { name = name })
  if self.idempotency_header or self.quote_key == false then
    local header = self.idempotency_header or request.USUAL_KEY.header
    self.key_style = { header = header, is_quoted = self.quote_key == true }
  end
  return setmetatable(self, Service)
end

return service

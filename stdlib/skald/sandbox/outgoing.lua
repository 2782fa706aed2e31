-- What a participant's handler can set going, as a payment provider does: a job of its own, and a
-- webhook. Both are stored with the handler's writes.

local environment = require "skald.sandbox.environment"
local json = require "skald.json"
local options = require "skald.options"
local requests = require "saga.request"
local url = require "skald.url"

local outgoing = {}

local check_send = options.record { after = options.duration, headers = requests.check_headers }

---@param request any
---@return string # where the engine that has caused it is reached, or ""
local function caller_of(request)
  if type(request) ~= "table" or not request.headers then
    error("call it with a colon, as in request:send(...)", 0)
  end
  return request.caller
    or (request.headers["saga-callback"] or ""):match "^(.*)/v1/callbacks/"
    or ""
end

---@param declared saga.Participant
---@param store fun(job: Job)
---@return table # the metatable of its requests
function outgoing.class(declared, store)
  local Request = {}
  Request.__index = Request

  ---@param delay string|number
  ---@param name string
  ---@param body any
  function Request:later(delay, name, body)
    store {
      target = caller_of(self),
      due_at = environment.now() + options.duration(delay, { label = "the delay of a job" }),
      route = options.one_of(declared.jobs)(name, { label = "the job" }),
      method = "work",
      head = "",
      body = json.encode(body == nil and {} or body),
    }
  end

  ---@param address string a URL, or a path at the calling engine
  ---@param body any JSON, unless it is text
  ---@param given { after: string|number|nil, headers: table? }?
  function Request:send(address, body, given)
    local caller, site = caller_of(self), { label = "the webhook" }
    local checked, is_path = check_send(given or {}, site), options.string(address, site):find "^/"
    if is_path and caller == "" then return end -- no engine has caused this
    address = is_path and caller .. address or address
    if not url.base(address:match "^[^?]*") then
      options.expected(site, "a URL or a path", address)
    end
    store {
      callback = address,
      due_at = environment.now() + (checked.after or 0),
      route = "",
      method = "webhook",
      target = "",
      head = json.encode(checked.headers or {}),
      body = "",
      answer = type(body) == "string" and body or json.encode(body == nil and {} or body),
    }
  end

  return Request
end

---Each try is prepared anew, so that its signature is fresh.
---@param declared saga.Participant
---@param job Job
---@return string body
---@return string headers NUL-terminated entries
function outgoing.prepare(declared, job)
  local webhook = {
    url = job.callback,
    headers = url.caseless((json.decode(job.head))),
    body = job.answer,
    time = environment.now() // 1000,
  }
  if declared.prepare then declared.prepare(webhook) end
  local site = { label = "the webhook that `prepare` leaves" }
  return options.string(webhook.body, options.inside(site, "body")),
    requests.header_entries(
      requests.check_headers(webhook.headers, options.inside(site, "headers"))
    )
end

return outgoing

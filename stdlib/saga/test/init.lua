-- Helpers for a user's busted specs: the real engine on virtual time, with stubs and faults.
-- docs/testing.md explains them. They run in the command's own Lua, under `skald test`.

local calls = require "saga.test.calls"
local faults = require "skald.faults"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local proofs = require "saga.proofs"
local replies = require "saga.reply"
local request_module = require "saga.request"
local requests = require "skald.toolkit.requests"
local rig_module = require "skald.rig"
local settings = require "skald.toolkit.settings"
local stubs = require "skald.rig.stubs"
local subject_module = require "skald.rig.subject"
local url = require "skald.url"
local views = require "skald.toolkit.views"

local test = {}

local MOST_TURNS = 2000000
local BRIEF_MS = 50 -- longer than a commit or a reply takes
local BUSY = { running = true, compensating = true, confirming = true }

---@class saga.Test: saga.test.Methods
---@field package rig Rig
---@field package replies table<string, table<string, any>> by service and route
---@field package log saga.test.Log
---@field package runs table<string, table> by id: those that the spec holds
local Test = {}

---A command's errors are tables, and a spec's should be words.
---@param work function
---@param ... any
---@return any ...
local function plainly(work, ...)
  local results = table.pack(pcall(work, ...))
  if results[1] then return table.unpack(results, 2, results.n) end
  error(type(results[2]) == "table" and results[2].message or results[2], 3)
end

---@alias saga.test.Action fun(self: saga.Test, run: table, fields: table?)

---@class saga.test.Methods
---@field cancel saga.test.Action
---@field compensate saga.test.Action
---@field retry saga.test.Action
---@field skip saga.test.Action
---@field assert_called fun(self: saga.Test, call: string, times: integer?)
---@field assert_order fun(self: saga.Test, calls: string[])
local methods = {}
function Test.__index(_, name)
  local method = methods[name]
    or error(("a test has no method '%s'%s"):format(name, names.hint(name, methods)), 2)
  return function(self, ...)
    if getmetatable(self) ~= Test then
      error(("call it with a colon, as in t:%s(...)"):format(name), 2)
    end
    local results = table.pack(plainly(method, self, ...))
    return table.unpack(results, 1, results.n)
  end
end

-- Stubs

test.reply = replies.new -- for a stub that does not answer with a 200

---@param self saga.Test
---@param call SimCall
---@return integer? status
---@return string? body
local function stand_in(self, call)
  local reply = stubs.new(self.replies[call.service] or {}):find(call)
  if reply == nil and not self.rig.models[call.service] then
    reply = stubs.new(self.rig.subject.canned[call.service] or {}):find(call)
  end
  if reply == nil then return nil end
  if type(reply) == "function" then reply = reply(calls.describe(call)) end
  reply = replies.of(reply)
  return reply.status, json.encode(reply.body == nil and {} or reply.body)
end

---@param service string
---@param route string such as "POST /charges/{id}", or "*" for all others
---@param reply any a body, a test.reply, or a function of the call that gives one
function methods.stub(self, service, route, reply)
  options.one_of(self.log.services)(service, { label = "the stub's service" })
  if not proofs.is_route(route) then error(("'%s' %s"):format(route, proofs.NO_ROUTE), 0) end
  self.replies[service] =
    options.merge(self.replies[service], { [route] = reply == nil and {} or reply })
end

-- Faults

---@param written table
function methods.inject(self, written)
  local fault = faults.check(written, { label = "the fault" })
  self.rig.subject:require_step(fault)
  local list = table.move(self.rig.faults, 1, #self.rig.faults, 1, {})
  list[#list + 1] = fault
  self.rig:set_faults(list)
end

function methods.crash(self) self.rig:crash() end

-- Runs and time

---@param self saga.Test
---@param request Request
---@return any
local function ask(self, request)
  local answer, status = self.rig:request(request)
  if status >= 300 then error(answer.detail, 0) end
  return answer
end

---@param self saga.Test
local function refresh(self)
  for id, run in pairs(self.runs) do
    views.refill(run, ask(self, { method = "GET", target = "/v1/runs/" .. id }))
  end
end

---@param self saga.Test
---@return boolean # whether any run has an attempt open, or is between two
local function is_busy(self)
  if self.rig:has_agenda() then return true end
  for _, status in ipairs { "running", "compensating" } do
    for _, run in ipairs(ask(self, { method = "GET", target = "/v1/runs?status=" .. status }).runs) do
      for _, step in ipairs(run.steps) do
        if BUSY[step.status] and not step.child then return true end
      end
    end
  end
  return false
end

---Lets attempts, backoffs and callbacks run their course, and stops short of any sleep, timeout of a
---wait or redrive: those are for `advance`.
---@param self saga.Test
local function come_to_rest(self)
  for _ = 1, MOST_TURNS do
    if not self.rig:step(self.rig:now() + BRIEF_MS) and not is_busy(self) then
      return refresh(self)
    end
  end
  error("the runs do not come to rest", 0)
end

function methods.heal(self)
  self.rig:set_faults {}
  self.rig:release()
  come_to_rest(self)
end

---@param self saga.Test
---@param answer table
---@return table
local function hold(self, answer)
  self.runs[answer.id] = views.refill(self.runs[answer.id] or {}, answer)
  return self.runs[answer.id]
end

local check_start = options.record { key = options.string }

---Starts a run, and returns before anything else happens.
---@param input any
---@param given { key: string? }?
---@return table run
function methods.start(self, input, given)
  local key = check_start(given or {}, { label = "start" }).key
  -- As for any client, only a key makes it safe to send the start again after a crash.
  for _, fault in ipairs(self.rig.faults) do
    key = key or fault.fault == "crash" and "run " .. #names.sorted(self.runs) + 1 or nil
  end
  local what = { name = self.rig.subject.script.name }
  return hold(self, ask(self, requests.start(what, requests.payload(input), key)))
end

---@param input any
---@param given { key: string? }?
---@return table run
function methods.run(self, input, given)
  local run = methods.start(self, input, given)
  come_to_rest(self)
  return run
end

---@param duration string|number|nil
function methods.advance(self, duration)
  local limit = self.rig:now()
    + options.duration(duration or 0, { label = "the time to advance by" })
  while self.rig:step(limit) do
  end
  come_to_rest(self)
end

---@param id string
---@return table run
function methods.get(self, id)
  return hold(self, ask(self, { method = "GET", target = "/v1/runs/" .. url.escape(id) }))
end

---@param run table
---@return table[]
function methods.journal(self, run)
  return ask(self, { method = "GET", target = "/v1/runs/" .. run.id .. "/journal" }).events
end

---@param self saga.Test
---@param target string
---@param body any
local function post(self, target, body)
  ask(self, { method = "POST", target = target, body = requests.payload(body) })
  come_to_rest(self)
end

---@param run table
---@param name string
---@param payload any
function methods.signal(self, run, name, payload)
  ask(self, requests.signal(run.id, name, requests.payload(payload)))
  come_to_rest(self)
end

for _, action in ipairs { "cancel", "compensate", "retry", "skip" } do
  methods[action] = function(self, run, fields)
    post(
      self,
      ("/v1/runs/%s/%s"):format(run.id, action),
      options.merge({ by = "a spec", reason = "a spec" }, fields)
    )
  end
end

---@param call saga.test.Call that a stub has answered with 202
---@param body table
function methods.call_back(self, call, body)
  options.table(call, { label = "the call to answer" })
  post(self, call.headers["saga-callback"]:match "^http://[^/]*(.*)", body)
end

---@param name string
---@param body string|table
---@param headers table<string, string>?
---@return integer status
---@return string reply
function methods.webhook(self, name, body, headers)
  local request = {
    method = "POST",
    target = "/hooks/" .. url.escape(name),
    body = type(body) == "string" and body or json.encode(body),
    head = request_module.header_entries(
      request_module.check_headers(headers or {}, { label = "the headers" })
    ),
  }
  self.rig:request(request)
  come_to_rest(self)
  return request.status, request.reply
end

---@return integer # seconds since 1970, on the virtual clock
function methods.time(self) return self.rig:wall_time() // 1000 end

-- Looking

---@param wanted string?
---@return saga.test.Call[]
function methods.calls(self, wanted) return calls.matching(self.log, wanted) end

---@param name string
---@return any
function methods.state(self, name)
  local participant = self.rig.models[name]
  if not (participant and participant.has_state) then
    error(("there is no participant '%s' with a `state`"):format(name), 0)
  end
  return (json.decode(participant:state()))
end

---@param run table
---@param status string
function methods.assert_status(_, run, status)
  if run.status == status then return end
  local failure = run.failure and "; it failed with " .. views.describe_run_failure(run.failure)
  error(("expected the run to be %s, but it is %s%s"):format(status, run.status, failure or ""), 0)
end

for _, name in ipairs { "assert_called", "assert_order" } do
  methods[name] = function(self, ...) calls[name](self.log, ...) end
end

-- Opening

---@param self saga.Test
---@return Watcher
local function watcher(self)
  local latest = {}
  return {
    call = function(call)
      self.log[#self.log + 1] = calls.describe(call)
      latest[call.identity and call.identity .. call.attempt or call.head] = self.log[#self.log]
    end,
    deliver = function(call, handle)
      local status, body = handle()
      local sent = latest[call.identity and call.identity .. call.attempt or call.head]
      if sent then sent.status = status end -- a request for an OAuth token is not among the calls
      return status, body
    end,
    refusal = function(participant, target, why)
      error(("a webhook of '%s' to %s is not taken: %s"):format(participant.name, target, why), 0)
    end,
    bug = function(participant, message)
      error(("participant '%s': %s"):format(participant.name, message), 0)
    end,
  }
end

local check_open = options.record {
  participants = function(value, site) return value ~= false and options.string(value, site) end,
}

---@param path string
---@param given { participants: string|false|nil }?
---@return saga.Test
local function open(path, given)
  local participants = check_open(given or {}, { label = "open" }).participants
  local subject =
    subject_module.load(path, { participants = participants or nil }, settings.STAND_IN)
  if participants == false then subject.settings.participants = nil end
  local self = setmetatable(
    { rig = rig_module.open(subject), replies = {}, log = { services = {} }, runs = {} },
    Test
  )
  for _, name in ipairs(subject:services()) do
    self.log.services[name] = true
  end
  self.rig.watcher = watcher(self)
  function self.rig.stand_in(call) return stand_in(self, call) end
  return self
end

---@param path string a saga's script
---@param given { participants: string|false|nil }? a folder other than skald.conf's, or none
---@return saga.Test
function test.open(path, given) return (plainly(open, path, given)) end

test.null, test.array, test.crypto = json.null, json.array, require "skald.crypto"

return test

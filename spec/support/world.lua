-- The real engine on virtual time, with participants that a spec scripts.
--
--   local w = world.new(saga_text)
--   w:on("/pay", 500, "timeout", { 200, { txn = 1 } })  -- answers in turn; the last repeats
--   local run = w:run { amount = 5 }
--
-- An answer is a status, { status, body, delay =, retry_after =, sends = }, the name of a fault, or a
-- function of the call that gives one of those. The default is 200.
-- Calls that arrive though they had a fault are in `strays`.
-- The setting `sagas` lists the texts of further sagas, for children.
-- The setting `engine` has further settings of the engine, such as `retention`.
-- Alerts and notices are in `mail`, and are scripted by their service's name; alerts go to "pager".

local faults = require "skald.faults"
local json = require "skald.json"
local options = require "skald.options"
local settings = require "skald.toolkit.settings"
local sim = require "skald.sim"
local url = require "skald.url"

local world = {}

local World = {}
World.__index = World

-- On the script's first line, so that line numbers in errors are those of the spec's text.
world.PRELUDE = 'local saga = require "saga"; local step, api = saga.step, saga.service "api"; '
  .. "local function simple(name, more) local s = { "
  .. 'action = function() return api:post("/" .. name, {}) end, '
  .. 'compensate = function() api:post("/undo-" .. name, {}) end }; '
  .. "for k, v in pairs(more or {}) do s[k] = v end; return step(name)(s) end; "

world.FOREVER = 400 * 86400 * 1000

-- Returns the call's fault, if it has one. Otherwise `answer` comes next.
local function observe(self, call)
  call.headers = url.parse_headers("\n" .. call.head:gsub("%z", "\n"))
  call.key, call.path = call.headers["idempotency-key"], call.target:match "^[^?]*"
  call.run, call.step = call.headers["saga-run"], call.headers["saga-step"]
  call.at, call.json = self:now(), call.body and json.decode(call.body)
  call.callback = call.headers["saga-callback"]
    and call.headers["saga-callback"]:match "^http://skald.test(.*)"
  self.reply = { sends = 1, delay = 5, status = 200, body = "{}" }
  if call.fault then return nil end -- of stepping
  local is_mail = call.path == ""
  if is_mail then call.path = call.service end
  table.insert(is_mail and self.mail or self.calls, call)
  local script = self.scripts[call.path] or not is_mail and self.scripts["*"] or { 200 }
  local given = script[2] ~= nil and table.remove(script, 1) or script[1]
  if type(given) == "function" then given = given(call) end
  if type(given) == "number" then given = { given } end
  if type(given) == "table" and (given.delay or 0) > call.timeout then given = "timeout" end
  if type(given) == "string" then
    assert(faults.OF_CALLS[given], given)
    call.sent = given ~= "unavailable"
    call.ends_at = call.at + (call.sent and call.timeout or 1)
    return given
  end
  local body = type(given[2]) == "string" and given[2] or json.encode(given[2] or {})
  self.reply = options.merge(self.reply, { status = given[1], body = body }, given)
  call.status, call.sent, call.ends_at = given[1], self.reply.sends > 0, call.at + self.reply.delay
end

function world.new(text, settings_of_world)
  local chosen = settings_of_world or {}
  if os.getenv "SPEC_POSTGRES" then collectgarbage() end -- each has a connection
  local self = setmetatable({
    calls = {},
    strays = {},
    mail = {},
    scripts = {},
    commits = 0,
    text = text,
    sagas = chosen.sagas or {},
  }, World)
  self.sim = sim.open(options.merge(chosen.engine, {
    database = os.getenv "SPEC_POSTGRES",
    seed = chosen.seed or 1,
    limits = options.merge(settings.DEFAULT_LIMITS, chosen.limits),
    services = {
      options.merge({ name = "api", breaker_failures = 20, breaker_wait = 2000 }, chosen.breaker),
      { name = "other" },
    },
    callback_url = "http://skald.test",
    alert_service = "pager",
    alert_window = 10000,
    observe = function(call) return observe(self, call) end,
    answer = function(call)
      if call.fault then self.strays[#self.strays + 1] = call end
      return self.reply
    end,
    commit = function()
      self.commits = self.commits + 1
      return self.disk and self.disk(self.commits) or "succeeds"
    end,
  }))
  self.epoch = self.sim:now()
  self:restart()
  return self
end

local function bundle_of(text)
  return json.encode { main = "test.lua", files = { ["test.lua"] = world.PRELUDE .. text } }
end

-- A crash and a start. With `text`, the script has been edited meanwhile; with false, deleted.
function World:restart(text)
  if text ~= nil then self.text = text end
  self.sim:boot()
  if self.text then self.sim:deploy(bundle_of(self.text)) end
  for _, bundle in ipairs(self.bundles or {}) do
    self.sim:deploy(bundle)
  end
  for _, each in ipairs(self.sagas) do
    self.sim:deploy(bundle_of(each))
  end
end

function World:on(path, ...) self.scripts[path] = { ... } end

function World:now() return self.sim:now() - self.epoch end

function World:step(limit) return self.sim:step(self.epoch + limit) end

function World:advance(milliseconds)
  local limit = self:now() + milliseconds
  repeat
  until not self:step(limit)
end

function World:advance_until(condition)
  local limit = self:now() + world.FOREVER
  while not condition() do
    assert(self:step(limit), "the condition never came true")
  end
end

-- Returns at once, with a table that gets `status` and `reply`.
function World:send(method, target, body, key)
  local request = { method = method, target = target, key = key }
  request.body = type(body) == "table" and json.encode(body) or body
  self.sim:request(request)
  return request
end

function World:request(...)
  local request = self:send(...)
  self:advance_until(function() return request.status end)
  return json.decode(request.reply), request.status, request.reply
end

function World:start(input, key) return self:request("POST", "/v1/sagas/test/runs", input, key) end

function World:get(id) return (self:request("GET", "/v1/runs/" .. id)) end

function World:settle(id) return (self:request("GET", "/v1/runs/" .. id .. "?wait=1h")) end

function World:run(input, key) return self:settle(assert(self:start(input, key).id)) end

function World:journal(id) return self:request("GET", "/v1/runs/" .. id .. "/journal").events end

function World:deploy(text, name)
  local deployed = self:request("PUT", "/v1/sagas/" .. (name or "test"), world.PRELUDE .. text)
  return assert(deployed.version, deployed.detail)
end

function World:act(id, action, body)
  return self:request("POST", "/v1/runs/" .. id .. "/" .. action, body)
end

function World:signal(id, name, payload) return self:act(id, "signals/" .. name, payload) end

function World:call_back(call, body) return self:request("POST", call.callback, body) end

function World:letters(query) return (self:request("GET", "/v1/dead-letters?" .. (query or ""))) end

function World:calls_to(path)
  local found = {}
  for _, call in ipairs(self.calls) do
    if call.path == path then found[#found + 1] = call end
  end
  return found
end

function World:await_call(path, count)
  self:advance_until(function() return #self:calls_to(path) >= (count or 1) end)
  return self:calls_to(path)[count or 1]
end

-- Such as "a b undo-a".
function World:trail()
  local names = {}
  for i, call in ipairs(self.calls) do
    names[i] = call.path:sub(2)
  end
  return table.concat(names, " ")
end

-- The same with each call's step, such as "l[1].a undo:l[1].a".
function World:trail_of_steps()
  local names = {}
  for i, call in ipairs(self.calls) do
    names[i] = (call.path:find "^/undo" and "undo:" or "") .. call.step
  end
  return table.concat(names, " ")
end

-- Such as "a:compensated b:failed".
function world.steps(run)
  local parts = {}
  for i, step in ipairs(run.steps) do
    parts[i] = step.path .. ":" .. step.status
  end
  return table.concat(parts, " ")
end

return world

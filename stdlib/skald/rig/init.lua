-- A rig runs a saga on the real engine, with its Lua participants and with faults, on virtual time.
-- It opens no socket and no file. `verify` and saga.test are built on it.
--
-- The engine's callbacks only take notes. Whatever would re-enter it goes on the agenda.

local exit = require "skald.toolkit.exit"
local faults = require "skald.faults"
local jobs = require "skald.rig.jobs"
local json = require "skald.json"
local model = require "skald.rig.model"
local requests = require "skald.toolkit.requests"
local scripts = require "skald.toolkit.scripts"
local service_settings = require "skald.service_settings"
local sim = require "skald.sim"
local url = require "skald.url"

local rig = {}

local REPLY_MS, DOWN_MS = 5, 1000
local SENT_MS = 2 -- from a commit until the attempts in it have sent their calls

---@class Watcher is told of what happens; each member is optional
---@field call fun(call: SimCall) as it leaves
---@field deliver fun(call: SimCall, handle: fun(): integer, string): integer, string around its arrival
---@field work fun(model: Model, work: fun()) around a deferred job
---@field job fun(kind: string, number: integer, is_struck: boolean) a participant's own, or a webhook, is due
---@field refusal fun(model: Model, target: string, why: string) of a webhook
---@field commit fun(number: integer, has_crashed: boolean) before its events
---@field event fun(event: SimEvent) once it is stored. Its step is as a fault names it
---@field bug fun(model: Model, message: string)
---@field unrouted fun(call: SimCall) its participant has no such route

---@class Rig
---@field subject Subject
---@field models table<string, Model>
---@field stand_in? fun(call: SimCall): integer?, string? answers before any model
---@field watcher Watcher
---@field faults Fault[]
---@field residue string? a variable that runs had changed, at the latest reset or crash
---@field lost string? one that a crash has lost since the reset
---@field is_hasty boolean? a crash keeps each Lua state that no run has changed
---@field jobs_set_going integer how many calls have left their participant with work to do
---@field package sim Sim
---@field package jobs JobRunner
---@field package agenda { at: integer, deed: function }[] latest first
---@field package requests { request: Request, answered: function? }[]
---@field package spent table<Fault, boolean>
---@field package roots table<string, string> by run
---@field package error any
---@field package prefixes table<string, string> by run
---@field package commits integer
---@field package must_crash boolean
---@field package has_loaded_late boolean?
local Rig = {}
Rig.__index = Rig

---@return integer # milliseconds
function Rig:now() return (self.sim:now()) end

---@return integer
function Rig:wall_time() return (select(2, self.sim:now())) end

---@param delay integer
---@param deed function
function Rig:after(delay, deed)
  local entry, place = { at = self:now() + delay, deed = deed }, #self.agenda + 1
  while place > 1 and self.agenda[place - 1].at <= entry.at do
    place = place - 1
  end
  table.insert(self.agenda, place, entry)
end

---@return boolean # whether a participant has deferred work, or anything else is planned
function Rig:has_agenda() return self.agenda[1] ~= nil end

---Sends a request, again after each crash, until it is answered.
---@param request Request
---@param answered? fun(status: integer, reply: string)
function Rig:send(request, answered)
  request.status = nil
  self.requests[#self.requests + 1] = { request = request, answered = answered }
  self.sim:request(request)
end

-- Participants

---@param self Rig
---@param call SimCall
---@return integer status
---@return string body
local function handle(self, call)
  local status, body, bug, has_work
  if self.stand_in then
    status, body = self.stand_in(call)
  end
  if status then return status, body end
  local participant = self.models[call.service]
  if not participant then
    exit.usage("nothing answers %s %s of service '%s'", call.method, call.target, call.service)
  end
  status, body, bug, has_work = participant:handle(call, self:wall_time())
  if bug and self.watcher.bug then self.watcher.bug(participant, bug) end
  local is_unrouted = status == 404 and body:find '"code":"unknown_route"'
  if is_unrouted and self.watcher.unrouted then self.watcher.unrouted(call) end
  if has_work then
    self.jobs_set_going = self.jobs_set_going + 1
    self.jobs:wake(participant, 0)
  end
  return status, body
end

---@param self Rig
---@param call SimCall
---@return SimReply
local function answer(self, call)
  local handled, status, body
  if self.watcher.deliver then
    handled, status, body = pcall(
      self.watcher.deliver,
      call,
      function() return handle(self, call) end
    )
  else
    handled, status, body = pcall(handle, self, call)
  end
  if handled then return { sends = 1, status = status, body = body, delay = REPLY_MS } end
  self.error = self.error or status -- it could not pass through the engine whole
  return { sends = 0, delay = 0 }
end

-- Faults

local OPENINGS = { attempt_started = true, wait_started = true, sleep_started = true }

---Whether a step begins with this event.
---@param event SimEvent
---@return boolean
function rig.opens_step(event)
  return event.note == "start" and event.type == "note_sent"
    or OPENINGS[event.type] and (event.phase or "action") == "action"
    or false
end

---@param self Rig
---@param fault Fault
---@param event SimEvent
local function stop_run(self, fault, event)
  self.spent[fault] = true
  local root = self.roots[event.id]
  self:after(SENT_MS, function()
    if fault.fault == "deadline" then
      return self.sim:jump(self.subject:step_at(event.step).deadline or 0)
    end
    self:send {
      method = "POST",
      target = "/v1/runs/" .. root .. "/cancel",
      body = '{"by":"a fault"}',
    }
  end)
end

---@param self Rig
---@param event SimEvent
local function take_event(self, event)
  if event.type == "run_started" then
    self.prefixes[event.id] = event.step and event.step .. "/" or ""
    self.roots[event.id], event.step = self.roots[event.id] or event.id, nil
  end
  if event.note == "start" and event.type == "note_sent" then
    self.roots[event.run] = self.roots[event.id]
  end
  event.path, event.step = event.step, event.step and self.prefixes[event.id] .. event.step
  for _, fault in ipairs(self.faults) do
    local stops = fault.fault == "cancel" or fault.fault == "deadline"
    if
      stops
      and not self.spent[fault]
      and rig.opens_step(event)
      and faults.names_step(fault, event.step)
    then
      stop_run(self, fault, event)
    end
  end
  if self.watcher.event then self.watcher.event(event) end
end

---@param self Rig
---@param events SimEvent[]
---@return "succeeds"|"fails"
local function commit(self, events)
  if not events[1] then return "succeeds" end
  self.commits = self.commits + 1
  local crash
  for _, fault in ipairs(self.faults) do
    crash = fault.fault == "crash" and fault.commit == self.commits and fault or crash
  end
  self.must_crash = crash ~= nil
  if self.watcher.commit then self.watcher.commit(self.commits, self.must_crash) end
  if crash and not crash.stored then return "fails" end
  for _, event in ipairs(events) do
    take_event(self, event)
  end
  return "succeeds"
end

---@param list Fault[] in place of those that it has
function Rig:set_faults(list)
  self.faults = list
  self.sim:request(faults.request(list))
end

---@return boolean # whether any was held
function Rig:release_jobs() return self.jobs:release() end

---Lets the late calls, jobs and webhooks arrive.
function Rig:release()
  self.sim:request { method = "POST", target = "/v1/faults/release" }
  self.jobs:release()
end

-- Time

---@param self Rig
---@param keeps_residue boolean?
---@param loads_anew boolean? even a script whose variables are as they were
local function boot(self, keeps_residue, loads_anew)
  self.residue = not keeps_residue and self.sim:residue() or nil
  self.sim:boot(not self.residue and not loads_anew)
  for _, script in ipairs(self.subject.scripts) do
    self.sim:deploy(script.bundle)
  end
end

---The engine loses all but its database, and comes back a moment later with fresh Lua states.
function Rig:crash()
  self.must_crash = false
  self.sim:jump(DOWN_MS)
  boot(self, false, not self.is_hasty)
  self.lost = self.lost or self.residue
  self.has_loaded_late = self.has_loaded_late or not self.is_hasty
end

---@param self Rig
local function take_answers(self)
  for i = #self.requests, 1, -1 do
    local pending = self.requests[i]
    local status = pending.request.status
    if status then
      table.remove(self.requests, i)
      if status == 503 then
        self:send(pending.request, pending.answered)
      elseif pending.answered then
        pending.answered(status, pending.request.reply)
      end
    end
  end
end

---Does the next thing. False if there is none, up to the limit, and then it is that time.
---@param limit integer?
---@return boolean
function Rig:step(limit)
  if self.requests[1] then take_answers(self) end
  local first = self.agenda[#self.agenda]
  if first and limit and first.at > limit then first = nil end
  if not self.sim:step(first and first.at or limit) then
    if not first then return false end
    table.remove(self.agenda).deed()
  end
  if self.error then error(self.error, 0) end
  if self.must_crash then self:crash() end
  return true
end

---Sends a request, and goes on until it is answered.
---@param request Request
---@return any answer
---@return integer status
function Rig:request(request)
  self:send(request)
  while not request.status or request.status == 503 do
    assert(self:step() or request.status, "the engine did not answer")
  end
  return (json.decode(request.reply)), request.status
end

---Forgets every run and fault, and makes the participants new.
---With `keeps_residue`, the sagas' variables stay as runs have left them. `later` moves the clock.
---@param how { seed: integer, keeps_residue: boolean?, later: integer? }
function Rig:reset(how)
  self.sim:reset(how.seed)
  self.sim:jump(how.later or 0)
  self.agenda, self.requests, self.faults, self.spent, self.prefixes, self.roots =
    {}, {}, {}, {}, {}, {}
  self.commits, self.must_crash, self.error, self.lost = 0, false, nil, nil
  self.jobs, self.jobs_set_going = jobs.runner(self), 0
  for _, participant in pairs(self.models) do
    participant:reset(how.seed)
  end
  -- What a script took from the clock when it was loaded after a crash must not outlive the trial.
  boot(self, how.keeps_residue, self.has_loaded_late)
  self.has_loaded_late = false
end

---@return table<string, string> # the JSON of each participant that has a `state`
function Rig:states()
  local states = {}
  for name, participant in pairs(self.models) do
    states[name] = participant:state()
  end
  return states
end

---@param subject Subject
---@return table<string, Model> models of the services that it uses
---@return table<string, table> settings of those services; none has a breaker
local function open_services(subject)
  local chosen, standing_in, models, services = subject.settings, {}, {}, {}
  local found = chosen.participants
    and scripts.load_folder("participant", chosen.participants, chosen.limits)
  for _, script in ipairs(scripts.require_sound(found or {})) do
    standing_in[script.name] = script
  end
  for _, name in ipairs(subject:services()) do
    local script, address = standing_in[name], "http://services.test/" .. url.escape(name)
    models[name] = script and model.open(script, chosen.limits)
    services[name] =
      service_settings.stand_in(chosen.services[name], script and script.settings, address)
  end
  return models, services
end

---@param subject Subject
---@return Rig
function rig.open(subject)
  local models, services = open_services(subject)
  local self = setmetatable({ subject = subject, models = models, watcher = {} }, Rig)
  local for_engine = service_settings.for_engine(services)
  self.sim = sim.open {
    seed = 1,
    limits = subject.settings.limits,
    services = for_engine.services,
    profiles = for_engine.profiles,
    callback_url = jobs.ENGINE_URL,
    observe = function(call)
      if self.watcher.call then self.watcher.call(call) end
    end,
    answer = function(call) return answer(self, call) end,
    commit = function(events) return commit(self, events) end,
  }
  self:reset { seed = 1 }
  for _, hook in ipairs(subject.hooks) do
    self.sim:request(requests.set_hook(hook.name, hook.bundle))
  end
  return self
end

function Rig:__close()
  self.sim:close()
  for _, participant in pairs(self.models) do
    participant:close()
  end
end

return rig

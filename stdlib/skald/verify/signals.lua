-- Sends an example's signals in a trial. A `timeout` fault at a wait holds back the signals that it
-- listens for, until it has timed out or nothing else is left to happen.

local faults = require "skald.faults"
local json = require "skald.json"
local requests = require "skald.toolkit.requests"

local signals = {}

local CHILD_MS = 10 -- until a child that is being started may exist

---@class SignalSender
---@field package rig Rig
---@field package result Trial
---@field package held { fault: Fault, request: Request }[]
local Sender = {}
Sender.__index = Sender

---@param rig Rig
---@param result Trial
---@return SignalSender
function signals.sender(rig, result)
  return setmetatable({ rig = rig, result = result, held = {} }, Sender)
end

---@param self SignalSender
---@param name string
---@param to string?
---@return Fault?
local function fault_that_holds(self, name, to)
  for _, fault in ipairs(self.result.schedule) do
    local is_there = fault.fault == "timeout" and fault.step and fault.step:match "^(.*)/" == to
    for _, each in ipairs(is_there and self.rig.subject:step_at(fault.step).shape.signals or {}) do
      if each == name then return fault end
    end
  end
end

---@param self SignalSender
---@param request Request
---@param delay integer
local function send_after(self, request, delay)
  self.rig:after(delay, function()
    self.rig:send(request, function(status, reply)
      if status == 404 then return send_after(self, request, CHILD_MS) end
      self.result.refusal = self.result.refusal
        or status == 422 and json.decode(reply).detail
        or nil
    end)
  end)
end

---@param id string a run that has just been started
---@param to string? the step whose child it is
function Sender:send(id, to)
  for number, signal in ipairs(self.result.case.signals) do
    if signal.to == to then
      local request, fault =
        requests.signal(id, signal.name, requests.payload(signal.payload)),
        fault_that_holds(self, signal.name, to)
      request.key = "signal " .. number
      self.held[#self.held + 1] = fault and { fault = fault, request = request }
      if not fault then send_after(self, request, signal.after or 0) end
    end
  end
end

---@param step string? the wait that has timed out; nil for all
function Sender:release(step)
  local still = {}
  for _, held in ipairs(self.held) do
    if step and not faults.names_step(held.fault, step) then
      still[#still + 1] = held
    else
      send_after(self, held.request, 0)
    end
  end
  self.held = still
end

return signals

-- Turns a slip's journal into events for its subscribers. Each is stored with what it tells of.

local activity = require "saga.slip.activity"

local events = {}

local TYPES = [[ activity_completed activity_faulted activity_compensated
  activity_compensation_failed slip_completed slip_faulted slip_compensated
  slip_compensation_failed slip_revised slip_terminated ]]

---@class saga.slip.Subscriber
---@field service saga.Service
---@field path string
---@field events string[]? all, by default

local FIELDS = { service = "table", path = "string", events = "table" }

---@param subscriber any
---@return boolean
local function is_subscriber(subscriber)
  if type(subscriber) ~= "table" or not (subscriber.service and subscriber.path) then
    return false
  end
  for field, value in pairs(subscriber) do
    if type(value) ~= FIELDS[field] then return false end
  end
  return subscriber.path:find "^/" ~= nil
end

---@param subscribers any
---@return string? problem
function events.check(subscribers)
  local form =
    'needs its subscribers as a list of { service = ..., path = "/...", events = { ... } }'
  for key, subscriber in pairs(type(subscribers) == "table" and subscribers or { false }) do
    if math.type(key) ~= "integer" or not is_subscriber(subscriber) then return form end
    for _, name in ipairs(subscriber.events or {}) do
      if not TYPES:find("%s" .. tostring(name):gsub("%p", "%%%0") .. "%s") then
        return ("has no event '%s'; it has: %s"):format(name, TYPES:gsub("%s+", " "):sub(2, -2))
      end
    end
  end
end

---@param subscribers saga.slip.Subscriber[]
---@return fun(ctx: saga.Context, cause: table, kind: string, body: table)
local function publisher(subscribers)
  local wanted = {}
  for i, subscriber in ipairs(subscribers) do
    wanted[i] = {}
    for name in (subscriber.events and table.concat(subscriber.events, " ") or TYPES):gmatch "%S+" do
      wanted[i][name] = true
    end
  end
  return function(ctx, cause, kind, body)
    body.type, body.slip, body.key, body.seq, body.at = kind, ctx.id, ctx.key, cause.seq, cause.at
    for i, subscriber in ipairs(subscribers) do
      if wanted[i][kind] then subscriber.service:notify(subscriber.path, body) end
    end
  end
end

---@param event table
---@return table
local function failure_of(event)
  return { kind = event.kind, code = event.code, message = event.message }
end

---@param subscribers saga.slip.Subscriber[]
---@param by_name table<string, saga.Node>
---@return table<string, fun(ctx: saga.Context, event: table)>
function events.listeners(subscribers, by_name)
  local publish, on = publisher(subscribers), {}

  ---@param event table
  ---@return saga.Node?
  local function activity_at(event) return by_name[(event.step or ""):match "%]%.(.*)$"] end

  ---@param ctx saga.Context
  ---@param event table
  ---@param kind string
  ---@param body table
  local function publish_activity(ctx, event, kind, body)
    body.activity, body.step, body.arguments =
      activity_at(event).name, event.step, activity.arguments(ctx)
    body.skipped = event.type == "step_skipped" or nil
    publish(ctx, event, kind, body)
  end

  function on.attempt_succeeded(ctx, event)
    local node = activity_at(event)
    if not node or event.phase == "confirm" or event.phase == "probe" and event.result == nil then
      return
    end
    local result = ctx.results[node.name]
    local outcome = activity.outcome(node, result)
    if event.phase ~= "compensate" then
      publish_activity(ctx, event, "activity_completed", { variables = outcome.variables })
      if outcome.revise and not outcome.terminate then
        publish_activity(ctx, event, "slip_revised", { itinerary = outcome.revise })
      end
    elseif activity.is_owed(node, result) then
      publish_activity(ctx, event, "activity_compensated", {})
    end
  end
  on.step_skipped = on.attempt_succeeded

  function on.rollback_started(ctx, event)
    if not activity_at(event) or event.kind == "cancelled" or event.kind == "deadline" then
      return
    end
    publish_activity(ctx, event, "activity_faulted", { failure = failure_of(event) })
  end
  on.node_failed = on.rollback_started

  function on.step_parked(ctx, event)
    if event.phase == "action" then return on.rollback_started(ctx, event) end
    if event.phase ~= "compensate" then return end
    publish_activity(ctx, event, "activity_compensation_failed", { failure = failure_of(event) })
    publish_activity(ctx, event, "slip_compensation_failed", { failure = failure_of(event) })
  end

  function on.run_completed(ctx, event)
    local kind = event.output.terminated and "slip_terminated" or "slip_completed"
    publish(ctx, event, kind, { variables = event.output.variables })
  end

  function on.run_compensated(ctx, event)
    local had_ended = ctx.results.itinerary and ctx.results.itinerary.terminated ~= nil
    publish(
      ctx,
      event,
      had_ended and "slip_compensated" or "slip_faulted",
      { failure = ctx.failure }
    )
  end

  return on
end

return events

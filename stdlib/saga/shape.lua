-- A saga's shape as plain data, for drawing it. docs/api.md lists the fields.

local failure = require "saga.failure"
local json = require "skald.json"
local names = require "skald.names"
local source = require "skald.source"

---@class saga.Shape
---@field kind string
---@field name string
---@field children saga.Shape[]?
---@field has string[] the names of its functions and flags
---@field optional true|string[]|nil the kinds that it catches
---@field concurrency integer?
---@field duration integer? a sleep's, or a wait's timeout; in milliseconds
---@field deadline integer?
---@field signals string[]?
---@field times_out boolean? a wait
---@field saga string?
---@field outline { name: string, about: string?, routes: { to: string, label: string? }[]? }[]? a machine's
---@field example any a saga's first input
---@field places table<string, Place> where the node, and each of its step's functions, is written

local NOTABLE = { "when", "lock", "compensate", "confirm", "probe", "pivot", "detach", "steer" }

---@param plan saga.Plan
---@param entry saga.Entry
---@return saga.Shape
local function shape_of(plan, entry)
  local node, description = entry.node, plan.descriptions[entry.index + 1]
  local catches = node.options.optional or {}
  local shape = {
    kind = node.kind,
    name = node.name,
    has = json.array(),
    optional = catches == failure.CATCHABLE or next(catches) and names.sorted(catches),
    concurrency = description.rounds and description.concurrency,
    duration = description.duration,
    deadline = description.deadline,
    signals = description.signals and require("saga.plan").signals_of(node),
    times_out = description.signals and node.options.timeout and true,
    saga = description.saga,
    outline = node.options.outline,
    places = { node = node.site.place },
  }
  for _, state in ipairs(shape.outline and json.array(shape.outline) or {}) do
    state.routes = json.array(state.routes)
  end
  for _, name in ipairs(NOTABLE) do
    shape.has[#shape.has + 1] = node.options[name] and name or nil
  end
  for phase, fn in pairs(entry.functions) do
    shape.places[phase] = source.start_of(fn)
  end
  local group = description.kind == "machine" and entry.children[1] or entry
  shape.children = (group ~= entry or group.children[1]) and json.array() or nil
  for i, child in ipairs(group.children) do
    shape.children[i] = shape_of(plan, child)
  end
  return shape
end

---@param plan saga.Plan
---@return saga.Shape
return function(plan)
  local shape = shape_of(plan, plan.entries[0])
  local example = (plan.entries[0].node.options.examples or {})[1]
  shape.example = example and example.input
  return shape
end

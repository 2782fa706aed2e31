-- Declarations of a saga and its nodes. Each checks its own options as it is written, so that an
-- error has the right line. saga.plan then checks the tree as a whole.

local failure = require "saga.failure"
local options = require "skald.options"
local proofs = require "saga.proofs"
local schema = require "saga.schema"

local nodes = {}

---@class saga.Node
---@field kind "saga"|"step"|"sequence"|"parallel"|"each"|"choice"|"machine"|"child"|"sleep"|"wait"
---@field name string
---@field site Site
---@field options table
---@field children saga.Node[]
local Node = {}

---@param value any
---@return boolean
function nodes.is_node(value) return getmetatable(value) == Node end

local GROUPS =
  { saga = true, sequence = true, parallel = true, each = true, choice = true, machine = true }

local retry_count = options.integer(0, 1000000)
local by_kind = {}
for kind in pairs(failure.KINDS) do
  by_kind[kind] = retry_count
end
local retries_by_kind = options.record(by_kind)

---@type table<string, Checker>
local POLICY = {
  timeout = options.timeout,
  callback_timeout = options.timeout,
  retries = function(value, site)
    return (type(value) == "table" and retries_by_kind or retry_count)(value, site)
  end,
  backoff = function(value, site)
    if type(value) ~= "table" then return options.duration(value, site) end
    if next(value) == nil then options.refuse(site, "must list at least one wait") end
    return options.list_of(options.duration)(value, site)
  end,
}

---@param valid table<string, boolean>
---@return Checker # of true for all of them, or a list; it gives a set
local function kinds_among(valid)
  return function(value, site)
    if type(value) == "boolean" then return value and valid or {} end
    if type(value) ~= "table" then
      options.expected(site, "true, or a list of failure kinds", value)
    end
    local kinds = {}
    for _, kind in ipairs(options.list_of(options.one_of(valid))(value, site)) do
      kinds[kind] = true
    end
    return kinds
  end
end

---@type table<string, Checker>
local OF_ANY_NODE = { when = options.fn, optional = kinds_among(failure.CATCHABLE) }

local PLACE = { file = options.string, line = options.integer(1, math.maxinteger) }

---@type table<string, Checker>
local WAY_BACK = options.merge(POLICY, {
  redrive = function(value, site)
    if value == true then options.expected(site, "a duration, or false", value) end
    return value ~= false and options.timeout(value, site)
  end,
  degrade = kinds_among(failure.KINDS),
})

local DEFAULTS = options.merge(POLICY, { compensation = options.record(WAY_BACK) })

---@param site Site
---@param position integer
---@param child any
local function check_child(site, position, child)
  if nodes.is_node(child) and child.kind ~= "saga" then return end
  local hint = type(child) == "function" and "; is the { ... } after its name missing?" or ""
  local what = nodes.is_node(child) and "a saga" or options.show(child)
  options.refuse(site, "has %s as entry %d, where a step should be%s", what, position, hint)
end

---@param kind string
---@param fields table<string, Checker>
---@param required string? the option that it cannot do without
---@return fun(name: string): fun(given: table): saga.Node
local function declarer(kind, fields, required)
  local is_group = GROUPS[kind]
  fields = options.merge(kind ~= "saga" and OF_ANY_NODE, fields, { at = options.record(PLACE) })
  return function(name)
    local site = options.declaration(kind, name, kind == "saga" and "/" or "[.%[%]]")
    return function(given)
      local children, last = {}, 0
      local checked = options.record(fields, function(key, child)
        if not is_group or math.type(key) ~= "integer" or key < 1 then return false end
        children[key], last = child, key
        return true
      end)(given, site)
      for position = 1, last do
        check_child(site, position, children[position])
      end
      site.place = checked.at or site.place
      if required and not (checked[required] or checked.steer) then
        options.refuse(site, "has no %s", is_group and "`" .. required .. "` function" or required)
      end
      if is_group and last == 0 and not checked.steer then options.refuse(site, "has no steps") end
      local node = { kind = kind, name = name, site = site, options = checked, children = children }
      return setmetatable(node, Node)
    end
  end
end

---@type fun(name: string): fun(options: saga.StepOptions): saga.Node
nodes.step = declarer(
  "step",
  options.merge(DEFAULTS, {
    action = options.fn,
    compensate = options.fn,
    confirm = options.fn,
    probe = options.fn,
    pivot = options.boolean,
    detach = options.boolean,
  }),
  "action"
)

---@type fun(name: string): fun(options: saga.SleepOptions): saga.Node
nodes.sleep = declarer("sleep", {
  duration = function(value, site)
    return type(value) == "function" and value or options.duration(value, site)
  end,
}, "duration")

---@type Checker
local function signal_name(value, site)
  if options.string(value, site):find "%c" or value == "" or #value > 255 then
    options.refuse(site, "must be 1 to 255 bytes with no control characters")
  end
  return value
end

---@type fun(name: string): fun(options: saga.WaitOptions): saga.Node
nodes.wait = declarer("wait", {
  input = schema.compile,
  timeout = function(value, site)
    return type(value) == "function" and value or options.timeout(value, site)
  end,
  signals = function(value, site)
    local listed = options.list_of(signal_name)(value, site)
    return listed[1] and listed or options.refuse(site, "must list at least one signal")
  end,
})

---@type fun(name: string): fun(options: saga.GroupOptions): saga.Node
nodes.sequence = declarer("sequence", {})
---@type fun(name: string): fun(options: saga.GroupOptions): saga.Node
nodes.parallel = declarer("parallel", {})

---@type fun(name: string): fun(options: saga.EachOptions): saga.Node
nodes.each =
  declarer("each", { over = options.fn, concurrency = options.integer(1, 10000) }, "over")
---@type fun(name: string): fun(options: saga.ChoiceOptions): saga.Node
nodes.choice = declarer("choice", { on = options.fn }, "on")
---@type fun(name: string): fun(options: saga.MachineOptions): saga.Node
nodes.machine = declarer("machine", {
  next = options.fn,
  steer = options.fn,
  remembers = options.list_of(options.string),
  outline = options.list_of(options.record {
    name = options.string,
    about = options.string,
    routes = options.list_of(options.record { to = options.string, label = options.string }),
  }),
}, "next")

---@type fun(name: string): fun(options: saga.ChildOptions): saga.Node
nodes.child = declarer("child", {
  saga = function(value, site)
    if options.string(value, site):find "[%c/]" or value == "" then
      options.refuse(site, "must be a saga's name")
    end
    return value
  end,
  input = options.fn,
  compensation = options.record { degrade = WAY_BACK.degrade },
}, "saga")

local LISTENERS = {}
for event in
  ([[run_started attempt_succeeded attempt_failed step_parked step_skipped node_failed
  rollback_started run_completed run_compensated]]):gmatch "%S+"
do
  LISTENERS[event] = options.fn
end

---@type fun(name: string): fun(options: saga.SagaOptions): saga.Node
nodes.saga = declarer(
  "saga",
  options.merge(proofs.OPTIONS, {
    lock = options.fn,
    warnings = options.list_of(options.record(options.merge(PLACE, { message = options.string }))),
    listeners = options.record(LISTENERS),
    input = schema.compile,
    output = options.fn,
    deadline = options.timeout,
    defaults = options.record(DEFAULTS),
  })
)

return nodes

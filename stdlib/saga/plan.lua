-- Compiles a declared saga to the engine's kinds of node: task, wait, group and machine.
-- interp/script/plan_reader.c reads the descriptions; the functions stay here, by the same index.

local names = require "skald.names"
local options = require "skald.options"
local questions = require "saga.questions"

local plan = {}

local MAX_DEPTH = 64
local BUILT_IN = { timeout = 10000, backoff = 200, callback_timeout = 300000 }
local FIRST_REDRIVE = 30000
local DEFAULT_CONCURRENCY = 4

---@class saga.Entry
---@field index integer from 0
---@field node saga.Node
---@field parent saga.Entry?
---@field children saga.Entry[] a machine has one, the group that it visits
---@field by_name table<string, saga.Entry> the same
---@field functions table<string, function> by phase or question; "" is the node's own question

---@class saga.Plan
---@field entries table<integer, saga.Entry>
---@field by_name table<string, saga.Entry>
---@field descriptions table[]
---@field sagas table<string, boolean> those that it starts as children

---@param settings table
---@return table
local function describe_policy(settings)
  local listed = type(settings.backoff) == "table"
  return {
    timeout = settings.timeout,
    retries = settings.retries,
    first_wait = not listed and settings.backoff or nil,
    waits = listed and settings.backoff or nil,
    callback_timeout = settings.callback_timeout,
    redrive = settings.redrive,
    degrade = settings.degrade,
  }
end

---@type table<string, fun(own: table, defaults: table, node: saga.Node): table, table<string, function>>
local COMPILERS = {}

function COMPILERS.step(own, defaults)
  local forward = options.merge(BUILT_IN, defaults, own)
  -- The way back has its own budget: `retries = 0` on a charge must not weaken its refund.
  local back = options.merge(forward, { redrive = FIRST_REDRIVE })
  back.retries = nil
  back = options.merge(back, defaults.compensation, own.compensation)
  forward.redrive = back.redrive or own.detach and FIRST_REDRIVE
  local description = {
    kind = "task",
    pivot = own.pivot,
    detach = own.detach,
    action = describe_policy(forward),
    probe = own.probe and describe_policy(forward),
    compensate = own.compensate and describe_policy(back),
    confirm = own.confirm and describe_policy(back),
  }
  return description,
    { action = own.action, probe = own.probe, compensate = own.compensate, confirm = own.confirm }
end

function COMPILERS.child(own, defaults, node)
  local back = { degrade = options.merge(defaults.compensation, own.compensation).degrade }
  local description =
    { kind = "task", saga = own.saga, action = {}, compensate = back, confirm = back }
  return description, { [""] = questions.child(node) }
end

---@param node saga.Node
---@param option string
---@param check Checker
---@return table description
---@return table<string, function>
local function compile_wait(node, option, check)
  local given = node.options[option]
  if type(given) ~= "function" then return { kind = "wait", duration = given }, {} end
  return { kind = "wait" }, { [""] = questions.duration(node, option, check) }
end

function COMPILERS.sleep(_, _, node) return compile_wait(node, "duration", options.duration) end

---@param node saga.Node a wait
---@return string[]
function plan.signals_of(node) return node.options.signals or { node.name } end

function COMPILERS.wait(_, _, node)
  local description, functions = compile_wait(node, "timeout", options.timeout)
  description.signals = names.entries(plan.signals_of(node))
  return description, functions
end

function COMPILERS.sequence() return { kind = "group" }, {} end

function COMPILERS.parallel() return { kind = "group", concurrent = true }, {} end

function COMPILERS.choice(_, _, node) return { kind = "group" }, { [""] = questions.choice(node) } end

function COMPILERS.each(own, _, node)
  return { kind = "machine", rounds = true, concurrency = own.concurrency or DEFAULT_CONCURRENCY }, {
    [""] = questions.each(node),
  }
end

function COMPILERS.machine(own, _, node)
  if own.steer then
    local remembered = names.entries(own.remembers or {})
    return { kind = "machine", steers = true, remembered = remembered }, {
      [""] = require("saga.steering").question(node),
    }
  end
  return { kind = "machine", concurrency = 1 }, { [""] = questions.machine(node) }
end

function COMPILERS.saga(own, _, node)
  local listened = {}
  for event in pairs(own.listeners or {}) do
    listened[event] = true
  end
  return { kind = "group", deadline = own.deadline, locks = own.lock ~= nil, listened = listened }, {
    [""] = own.output and questions.output(node),
    lock = questions.lock(node),
    listener = questions.listener(node),
    preview = questions.preview,
  }
end

---@param compiled saga.Plan
---@param entry saga.Entry
local function claim_name(compiled, entry)
  local node, earlier = entry.node, compiled.by_name[entry.node.name]
  if earlier then
    local place = earlier.node.site.place
    local where = place and (" (%s:%d)"):format(place.file, place.line) or ""
    options.refuse(node.site, "is a duplicate name: the saga has one already%s", where)
  end
  compiled.by_name[node.name] = entry
end

---@param node saga.Node
---@return boolean
local function is_optional(node) return next(node.options.optional or {}) ~= nil end

local NO_PIVOT = {
  parallel = "inside a parallel, where a sibling could still fail",
  each = "inside an each, where another round could still fail",
  optional = "inside an optional node, which must be able to roll back",
}

---@class saga.Position
---@field path string
---@field depth integer
---@field no_pivot string? why not

---@param node saga.Node
---@param position saga.Position
local function check_position(node, position)
  local own = node.options
  if own.pivot and position.no_pivot then
    options.refuse(node.site, "cannot be a pivot %s", position.no_pivot)
  end
  if own.detach and is_optional(node) then
    options.refuse(node.site, "is detached, so it cannot have `optional`")
  end
  if position.depth > MAX_DEPTH then
    options.refuse(node.site, "is nested more than %d deep", MAX_DEPTH)
  end
  for _, name in ipairs { "compensate", "confirm", "pivot" } do
    if own.detach and own[name] then
      options.refuse(node.site, "is detached, so it cannot have `%s`", name)
    end
  end
  if position.path == "output" then
    options.refuse(node.site, "needs another name: the saga's output has this one")
  end
end

---@param node saga.Node
---@param ... string
local function forbid_when_steered(node, ...)
  for _, name in ipairs { ... } do
    if node.options[name] then
      options.refuse(node.site, "cannot have `%s` in a saga that is steered", name)
    end
  end
end

---@param machine saga.Node
---@param root saga.Node
local function check_steered(machine, root)
  if root.children[1] ~= machine or root.children[2] then
    options.refuse(machine.site, "has `steer`, so it must be its saga's only node")
  end
  forbid_when_steered(root, "output")
  forbid_when_steered(machine, "next", "when", "optional")
  for _, child in ipairs(machine.children) do
    if child.kind ~= "step" then options.refuse(child.site, "cannot be steered; only steps can") end
    forbid_when_steered(child, "when", "optional", "pivot", "confirm", "probe")
  end
end

---@param compiled saga.Plan
---@param node saga.Node
---@param description table
---@param parent saga.Entry?
---@return saga.Entry
local function add_entry(compiled, node, description, parent)
  local index = #compiled.descriptions
  local entry =
    { index = index, node = node, parent = parent, children = {}, by_name = {}, functions = {} }
  compiled.entries[index], compiled.descriptions[index + 1] = entry, description
  if parent then
    local above = compiled.descriptions[parent.index + 1]
    above.children = above.children or {}
    table.insert(above.children, index)
    table.insert(parent.children, entry)
    parent.by_name[node.name] = entry
  end
  return entry
end

---@param compiled saga.Plan
---@param node saga.Node
---@param position saga.Position
---@param parent saga.Entry?
local function add_node(compiled, node, position, parent)
  local own, root = node.options, parent and compiled.entries[0].node or node
  position.no_pivot = position.no_pivot or is_optional(node) and NO_PIVOT.optional or nil
  check_position(node, position)
  if own.steer then check_steered(node, root) end
  local description, functions = COMPILERS[node.kind](own, root.options.defaults or {}, node)
  local entry = add_entry(compiled, node, description, parent)
  entry.functions, functions.when = functions, own.when and questions.when(node)
  description.path, description.name = position.path, parent and node.name
  description.asks, description.guarded = functions[""] ~= nil, own.when ~= nil
  description.catches, description.bars_pivots = own.optional, position.no_pivot ~= nil
  if parent then claim_name(compiled, entry) end
  if own.saga then compiled.sagas[own.saga] = true end

  local group, prefix = entry, parent and position.path .. "." or ""
  if description.kind == "machine" then
    group = add_entry(compiled, node, { kind = "group", path = position.path .. "[]" }, entry)
    prefix = position.path .. "[]."
  end
  for _, child in ipairs(node.children) do
    local no_pivot = position.no_pivot or NO_PIVOT[node.kind]
    add_node(
      compiled,
      child,
      { path = prefix .. child.name, depth = position.depth + 1, no_pivot = no_pivot },
      group
    )
  end
end

---@param root saga.Node
---@return saga.Plan
function plan.compile(root)
  local compiled = { entries = {}, by_name = {}, descriptions = {}, sagas = {} }
  add_node(compiled, root, { path = "", depth = 0 })
  return compiled
end

return plan

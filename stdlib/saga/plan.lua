-- Compiles a declared saga to the engine's kinds of node: task, wait and group.
-- interp/script/plan_reader.c reads the descriptions; the functions stay here, by the same index.

local names = require "skald.names"
local options = require "skald.options"

local plan = {}

local MAX_DEPTH = 64
local BUILT_IN = { timeout = 10000, backoff = 200, callback_timeout = 300000 }
local FIRST_REDRIVE = 30000

---@class saga.Entry
---@field index integer from 0
---@field node saga.Node
---@field children saga.Entry[]
---@field functions table<string, function> by phase; "" is the node's question

---@class saga.Plan
---@field entries table<integer, saga.Entry>
---@field by_name table<string, saga.Entry>
---@field descriptions table[]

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
  return description, own
end

function COMPILERS.sleep(own)
  if type(own.duration) == "number" then return { kind = "wait", duration = own.duration }, {} end
  return { kind = "wait", asks = true }, { [""] = own.duration }
end

---@param node saga.Node a wait
---@return string[]
function plan.signals_of(node) return node.options.signals or { node.name } end

function COMPILERS.wait(own, _, node)
  local asks = type(own.timeout) == "function"
  local description = {
    kind = "wait",
    signals = names.entries(plan.signals_of(node)),
    asks = asks,
    duration = not asks and own.timeout or nil,
  }
  return description, { [""] = asks and own.timeout or nil }
end

function COMPILERS.sequence() return { kind = "group" }, {} end

function COMPILERS.parallel() return { kind = "group", concurrent = true }, {} end

function COMPILERS.saga(own)
  return { kind = "group", asks = own.output ~= nil, deadline = own.deadline }, { [""] = own.output }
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
---@param path string
---@param in_parallel boolean
local function check_place(node, path, in_parallel)
  local own = node.options
  if own.pivot and in_parallel then
    options.refuse(
      node.site,
      "cannot be a pivot inside a parallel, where a sibling could still fail"
    )
  end
  for _, name in ipairs { "compensate", "confirm", "pivot" } do
    if own.detach and own[name] then
      options.refuse(node.site, "is detached, so it cannot have `%s`", name)
    end
  end
  if path == "output" then
    options.refuse(node.site, "needs another name: the saga's output has this one")
  end
end

---@param root saga.Node
---@return saga.Plan
function plan.compile(root)
  local compiled = { entries = {}, by_name = {}, descriptions = {} }

  ---@param node saga.Node
  ---@param path string
  ---@param depth integer
  ---@param in_parallel boolean
  ---@return saga.Entry
  local function add(node, path, depth, in_parallel)
    check_place(node, path, in_parallel)
    if depth > MAX_DEPTH then
      options.refuse(node.site, "is nested more than %d deep", MAX_DEPTH)
    end
    local description, functions =
      COMPILERS[node.kind](node.options, root.options.defaults or {}, node)
    local entry =
      { index = #compiled.descriptions, node = node, children = {}, functions = functions }
    compiled.entries[entry.index], compiled.descriptions[entry.index + 1] = entry, description
    description.path, description.children = path, node.children[1] and {}
    if node ~= root then claim_name(compiled, entry) end
    for i, child in ipairs(node.children) do
      entry.children[i] = add(
        child,
        node == root and child.name or path .. "." .. child.name,
        depth + 1,
        in_parallel or node.kind == "parallel"
      )
      description.children[i] = entry.children[i].index
    end
    return entry
  end

  add(root, "", 0, false)
  return compiled
end

return plan

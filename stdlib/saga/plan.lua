-- Compiles a declared saga to the engine's kinds of node: task, wait and group.
-- interp/script/plan_reader.c reads the descriptions; the functions stay here, by the same index.

local options = require "skald.options"

local plan = {}

local MAX_DEPTH = 64
local BUILT_IN = { timeout = 10000, backoff = 200 }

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
  }
end

---@type table<string, fun(own: table, defaults: table): table, table<string, function>>
local COMPILERS = {}

function COMPILERS.step(own, defaults)
  local forward = options.merge(BUILT_IN, defaults, own)
  -- The way back has its own budget: `retries = 0` on a charge must not weaken its refund.
  local inherited = { timeout = forward.timeout, backoff = forward.backoff }
  local back = options.merge(inherited, defaults.compensation, own.compensation)
  local description = {
    kind = "task",
    action = describe_policy(forward),
    compensate = own.compensate and describe_policy(back),
  }
  return description, { action = own.action, compensate = own.compensate }
end

function COMPILERS.sleep(own)
  if type(own.duration) == "number" then return { kind = "wait", duration = own.duration }, {} end
  return { kind = "wait", asks = true }, { [""] = own.duration }
end

function COMPILERS.sequence() return { kind = "group" }, {} end

function COMPILERS.parallel() return { kind = "group", concurrent = true }, {} end

function COMPILERS.saga(own)
  return { kind = "group", asks = own.output ~= nil }, { [""] = own.output }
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

---@param root saga.Node
---@return saga.Plan
function plan.compile(root)
  local compiled = { entries = {}, by_name = {}, descriptions = {} }

  ---@param node saga.Node
  ---@param path string
  ---@param depth integer
  ---@return saga.Entry
  local function add(node, path, depth)
    if depth > MAX_DEPTH then
      options.refuse(node.site, "is nested more than %d deep", MAX_DEPTH)
    end
    local description, functions = COMPILERS[node.kind](node.options, root.options.defaults or {})
    local entry =
      { index = #compiled.descriptions, node = node, children = {}, functions = functions }
    compiled.entries[entry.index], compiled.descriptions[entry.index + 1] = entry, description
    description.path, description.children = path, node.children[1] and {}
    if node ~= root then claim_name(compiled, entry) end
    for i, child in ipairs(node.children) do
      entry.children[i] =
        add(child, node == root and child.name or path .. "." .. child.name, depth + 1)
      description.children[i] = entry.children[i].index
    end
    return entry
  end

  add(root, "", 0)
  return compiled
end

return plan

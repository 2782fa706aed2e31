-- Converts the older designer's drawing, with its nodes and edges, to the usual form of a machine.

local options = require "skald.options"
local saga = require "saga"
local values = require "saga.seata.values"

local designer = {}

local CAN_CATCH = { ServiceTask = true, ScriptTask = true, SubStateMachine = true }

---@param value any
---@return table
local function table_or_empty(value) return type(value) == "table" and value or {} end

---@param a table
---@param b table
---@return boolean
local function overlap(a, b)
  for axis, pattern in pairs { x = "^([%d.]+)", y = "([%d.]+)$" } do
    local reach = (tonumber(tostring(a.size):match(pattern)) or 0)
      + (tonumber(tostring(b.size):match(pattern)) or 0)
    local from, to = tonumber(tostring(a[axis])), tonumber(tostring(b[axis]))
    if not (from and to) or math.abs(from - to) >= reach / 2 then return false end
  end
  return true
end

---@param catch table
---@param nodes table[]
---@return table?
local function owner_of(catch, nodes)
  for _, node in ipairs(nodes) do
    if CAN_CATCH[node.stateType] and overlap(catch, node) then return node end
  end
end

---@param state table
---@param field string
---@param entry table
local function append(state, field, entry)
  state[field] = type(state[field]) == "table" and state[field] or saga.array()
  table.insert(state[field], entry)
end

---@param machine table
---@param nodes table[]
---@param source table
---@param target table
---@param own table the edge's fields
local function connect(machine, nodes, source, target, own)
  local state, to = machine.States[source.stateId], target.stateId
  if source.stateType == "Start" then
    machine.StartState = to
  elseif source.stateType == "Catch" then
    local owner = owner_of(source, nodes)
    if owner then
      append(machine.States[owner.stateId], "Catch", { Exceptions = own.Exceptions, Next = to })
    end
  elseif source.stateType == "Choice" and own.Default == true then
    state.Default = to
  elseif source.stateType == "Choice" then
    append(state, "Choices", { Expression = own.Expression, Next = to })
  elseif target.stateType == "Compensation" then
    state.CompensateState = to
  elseif target.stateType ~= "Catch" then
    state.Next = to
  end
end

---@param drawing table
---@param site Site
---@return table
---@return string[] # what is left out
function designer.convert(drawing, site)
  local machine, by_id, oddities = { States = {} }, {}, {}
  local nodes = options.list_of(options.table)(drawing.nodes, options.inside(site, "nodes"))
  for _, node in ipairs(nodes) do
    local fields = table_or_empty(node.stateProps)
    by_id[node.id or node] = node
    if node.stateType == "Start" then
      machine = values.copy(machine, values.copy(table_or_empty(fields.StateMachine)))
    elseif node.stateType ~= "Catch" then
      local name = options.string(node.stateId, options.inside(site, "stateId"))
      if machine.States[name] then options.refuse(site, "has two states named '%s'", name) end
      machine.States[name] = values.copy(fields)
      machine.States[name].Type = node.stateType == "Compensation" and "ServiceTask"
        or node.stateType
    elseif not owner_of(node, nodes) then
      oddities[#oddities + 1] = ("has the Catch '%s', which overlaps no task"):format(
        node.stateId or node.id
      )
    end
  end
  for _, edge in
    ipairs(options.list_of(options.table)(drawing.edges or {}, options.inside(site, "edges")))
  do
    local source, target = by_id[edge.source], by_id[edge.target]
    if source and target then
      connect(machine, nodes, source, target, table_or_empty(edge.stateProps))
    else
      oddities[#oddities + 1] = ("has an edge of the node '%s', which does not exist"):format(
        source and edge.target or edge.source
      )
    end
  end
  return machine, oddities
end

return designer

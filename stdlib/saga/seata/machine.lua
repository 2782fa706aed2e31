-- Reads one machine from its file, and refuses what Seata would, or what is not supported.

local designer = require "saga.seata.designer"
local names = require "skald.names"
local options = require "skald.options"
local saga = require "saga"
local states = require "saga.seata.states"

local machine = {}

---@class seata.Machine
---@field name string
---@field site Site
---@field start string
---@field recovers_forward boolean
---@field states table<string, seata.State> those that can be reached, and their compensations
---@field order seata.State[] the same, as they are come to
---@field by_node table<string, string> its states, by the names of their steps in the saga
---@field extras table from its Lua module
---@field classify function for its services
---@field unreached seata.State[]
---@field classes string[] of the exceptions that its rules name
---@field oddities string[] what is passed over in the file, besides its states' keys

---@param file string
---@param text string
---@return table written in the usual form
---@return table<table, string[]> orders
---@return Site
---@return string[]? oddities of a drawing
local function parse(file, text)
  local orders, site = {}, { label = "the machine", place = { file = file, line = 1 } }
  local written, problem = saga.json.decode(text, orders)
  if problem then
    error(
      ("%s:%s: it is not valid JSON: %s"):format(file, problem:match "line (%d+)" or 1, problem),
      0
    )
  end
  if saga.json.type(written) ~= "object" or not (written.States or written.nodes) then
    options.refuse(site, "has no States, so this is not a Seata state machine")
  end
  if written.States then return written, orders, site end
  local converted, oddities = designer.convert(written, site)
  return converted, orders, site, oddities
end

---@param file string
---@param text string
---@return string?
function machine.name_in(file, text) return parse(file, text).Name end

---@param file string
---@param text string
---@param name string
---@return Site
local function site_of_state(file, text, name)
  local quoted = saga.json.encode(name):gsub("%p", "%%%0")
  local at = text:find(quoted .. "%s*:%s*{") or text:find('"stateId"%s*:%s*' .. quoted) or 1
  local _, lines = text:sub(1, at):gsub("\n", "")
  return { label = ("state '%s'"):format(name), place = { file = file, line = lines + 1 } }
end

---@param all table<string, seata.State>
---@param site Site
---@param name string
local function check_target(all, site, name)
  if not all[name] then
    options.refuse(site, "leads to '%s', which is not a state%s", name, names.hint(name, all))
  end
end

---@param all table<string, seata.State>
local function check_routes(all)
  local sources, ending, can_end = {}, {}, {}
  for _, name in ipairs(names.sorted(all)) do
    local state = all[name]
    for _, route in ipairs(states.routes(state)) do
      check_target(all, state.site, route.to)
      sources[route.to] = sources[route.to] or {}
      table.insert(sources[route.to], name)
    end
    if not (state.next or state.default or state.choices[1]) then
      ending[#ending + 1], can_end[name] = name, true
    end
  end
  for _, name in ipairs(ending) do
    for _, source in ipairs(sources[name] or {}) do
      ending[#ending + 1], can_end[source] = not can_end[source] and source or nil, true
    end
  end
  for _, name in ipairs(names.sorted(all)) do
    if not can_end[name] then options.refuse(all[name].site, "leads into a cycle with no exit") end
  end
end

---@param self seata.Machine
---@param all table<string, seata.State>
---@param name string?
local function reach(self, all, name)
  local state = not self.states[name] and all[name]
  if not state then return end
  self.states[name], self.order[#self.order + 1] = state, state
  for _, route in ipairs(states.routes(state)) do
    reach(self, all, route.to)
  end
  reach(self, all, state.compensation)
end

local check_strategy = options.one_of { Compensate = true, Forward = true }

---@param file string
---@param text string
---@return seata.Machine
function machine.read(file, text)
  local written, orders, site, oddities = parse(file, text)
  local self = {
    name = states.required(written, site, "Name", options.string),
    start = states.required(written, site, "StartState", options.string),
    recovers_forward = states.field(written, site, "RecoverStrategy", check_strategy) == "Forward",
    site = site,
    states = {},
    order = {},
    by_node = {},
    unreached = {},
    classes = {},
    oddities = oddities or {},
  }
  local all = states.required(
    written,
    site,
    "States",
    options.map_of(
      function(state, inner)
        return states.outline(inner.key, state, site_of_state(file, text, inner.key))
      end
    )
  )
  check_target(all, options.inside(site, "StartState"), self.start)
  check_routes(all)
  reach(self, all, self.start)
  for _, state in ipairs(self.order) do
    if state.child == self.name then options.refuse(state.site, "calls its own machine") end
    states.complete(state, orders)
    local classes = states.classes(state)
    table.move(classes, 1, #classes, #self.classes + 1, self.classes)
  end
  for _, name in ipairs(names.sorted(all)) do
    self.unreached[#self.unreached + 1] = not self.states[name] and all[name] or nil
  end
  return self
end

return machine

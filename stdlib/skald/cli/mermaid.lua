-- Draws a saga's shape as a Mermaid flowchart.

local tree = require "skald.cli.tree"

---@class Chart
---@field lines string[]
---@field edges string[]
---@field count integer of ids

---Punctuation goes as entity codes, so that a name is never read as Mermaid, Markdown or HTML.
---@param words string
---@return string
local function escaped(words)
  return (words:gsub("[^%w ,\128-\255]", function(mark) return ("#%d;"):format(mark:byte()) end))
end

---@param shape saga.Shape
---@param separator string
---@return string
local function label_of(shape, separator)
  local about = tree.describe(shape)
  return '"' .. escaped(shape.name) .. (about ~= "" and separator .. escaped(about) or "") .. '"'
end

---@param chart Chart
---@param depth integer
---@param format string with a place for the id, and one for the label
---@param label string
---@return string id
local function add(chart, depth, format, label)
  chart.count = chart.count + 1
  local id = "n" .. chart.count
  chart.lines[#chart.lines + 1] = ("  "):rep(depth) .. format:format(id, label)
  return id
end

---@param chart Chart
---@param sources string[]
---@param target string
---@param arrow string?
local function connect(chart, sources, target, arrow)
  for _, source in ipairs(sources) do
    chart.edges[#chart.edges + 1] = ("  %s %s %s"):format(source, arrow or "-->", target)
  end
end

---Each draws a node after the ids in `from`, and returns those that lead on.
---@alias Drawer fun(chart: Chart, shape: saga.Shape, from: string[], depth: integer): string[]

---@type Drawer
local draw

---@type Drawer
local function in_order(chart, shape, from, depth)
  for _, child in ipairs(shape.children) do
    from = draw(chart, child, from, depth)
  end
  return from
end

---@type Drawer
local function side_by_side(chart, shape, from, depth)
  local exits = {}
  for _, child in ipairs(shape.children) do
    local own = draw(chart, child, from, depth)
    table.move(own, 1, #own, #exits + 1, exits)
  end
  return exits
end

---@param chart Chart
---@param from string[]
---@param depth integer
---@param question string
---@return string
local function add_decision(chart, from, depth, question)
  local id = add(chart, depth, '%s{"%s"}', question)
  connect(chart, from, id)
  return id
end

---@type table<string, Drawer>
local INSIDES = { sequence = in_order, parallel = side_by_side }

function INSIDES.choice(chart, shape, from, depth)
  return side_by_side(chart, shape, { add_decision(chart, from, depth, "on") }, depth)
end

function INSIDES.each(chart, shape, from, depth)
  local decision = add_decision(chart, from, depth, "over")
  connect(chart, in_order(chart, shape, { decision }, depth), decision, "-.->")
  return { decision }
end

---@type Drawer
local function outlined(chart, shape, from, depth)
  local ids = {}
  for _, state in ipairs(shape.outline) do
    local about = state.about and "<br>" .. escaped(state.about) or ""
    ids[state.name] = add(chart, depth, '%s["%s"]', escaped(state.name) .. about)
  end
  connect(chart, from, ids[shape.outline[1].name])
  for _, state in ipairs(shape.outline) do
    for _, route in ipairs(state.routes or {}) do
      local arrow = route.label and ('-- "%s" -->'):format(escaped(route.label))
      connect(chart, ids[route.to] and { ids[state.name] } or {}, ids[route.to], arrow)
    end
  end
  return {}
end

function INSIDES.machine(chart, shape, from, depth)
  if shape.outline and shape.outline[1] then return outlined(chart, shape, from, depth) end
  local decision = add_decision(chart, from, depth, "next")
  connect(chart, side_by_side(chart, shape, { decision }, depth), decision, "-.->")
  return { decision }
end

local OUTLINES = { step = "%s[%s]", child = "%s[[%s]]", wait = "%s([%s])", sleep = "%s([%s])" }

function draw(chart, shape, from, depth)
  if OUTLINES[shape.kind] then
    local id = add(chart, depth, OUTLINES[shape.kind], label_of(shape, "<br>"))
    connect(chart, from, id)
    return { id }
  end
  add(chart, depth, "subgraph %s [%s]", label_of(shape, ": "))
  local exits = INSIDES[shape.kind](chart, shape, from, depth + 1)
  chart.lines[#chart.lines + 1] = ("  "):rep(depth) .. "end"
  return exits
end

---@param shape saga.Shape
---@return string
return function(shape)
  local chart = { lines = { "flowchart TD" }, edges = {}, count = 0 }
  local exits = in_order(chart, shape, { add(chart, 1, "%s(%s)", label_of(shape, "<br>")) }, 1)
  if exits[1] then connect(chart, exits, add(chart, 1, "%s(%s)", '"completed"')) end
  return table.concat(chart.lines, "\n") .. "\n" .. table.concat(chart.edges, "\n")
end

-- Draws a saga's shape as a tree in the terminal, bare or with a run's progress on it.

local style = require "skald.toolkit.style"
local views = require "skald.toolkit.views"

local tree = {}

local MOST_VISITS, FEW_VISITS = 12, 2 -- more are cut to those in trouble, and a few at each end
local UNEVENTFUL = { completed = true, compensated = true, confirmed = true, skipped = true }

---The steps that a run may have and its shape has not.
tree.HAVE_NO_NODE = { output = true, ["[lock]"] = true }

---@class Branch
---@field cells Cell[] the first is its name
---@field branches Branch[]?

---@param shape saga.Shape
---@return string?
local function describe_kind(shape)
  local duration = shape.duration and style.duration(shape.duration)
  if shape.kind == "each" then return ("each, %d at a time"):format(shape.concurrency) end
  if shape.kind == "child" then return "child " .. shape.saga end
  if shape.kind == "sleep" then return "sleep" .. (duration and " " .. duration or "") end
  if shape.kind == "wait" then
    return "wait for "
      .. table.concat(shape.signals, " or ")
      .. (duration and ", up to " .. duration or "")
  end
  if shape.kind == "saga" then
    return shape.deadline and "deadline " .. style.duration(shape.deadline)
  end
  return shape.kind ~= "step" and shape.kind or nil
end

---What there is to know of a node besides its name.
---@param shape saga.Shape
---@return string
function tree.describe(shape)
  local words = { describe_kind(shape) }
  table.move(shape.has, 1, #shape.has, #words + 1, words)
  words[#words + 1] = shape.optional == true and "optional"
    or shape.optional and ("optional (%s)"):format(table.concat(shape.optional, ", "))
  return table.concat(words, ", ")
end

---@param branches Branch[]
---@param indent string
---@param rows Cell[][]
---@return Cell[][]
local function add_rows(branches, indent, rows)
  for i, branch in ipairs(branches) do
    local row = table.move(branch.cells, 1, #branch.cells, 1, {})
    row[1] = indent .. (i < #branches and "├─ " or "└─ ") .. row[1]
    rows[#rows + 1] = row
    add_rows(branch.branches or {}, indent .. (i < #branches and "│  " or "   "), rows)
  end
  return rows
end

-- The bare shape

---@param state table of an outline
---@return Branch
local function outlined(state)
  local branches = {}
  for i, route in ipairs(state.routes or {}) do
    branches[i] = { cells = { "→ " .. route.to, route.label and { "dim", route.label } } }
  end
  return { cells = { state.name, { "dim", state.about or "" } }, branches = branches }
end

---@param shape saga.Shape
---@return Branch
local function bare(shape)
  local branches = {}
  for i, child in ipairs(shape.outline or shape.children or {}) do
    branches[i] = shape.outline and outlined(child) or bare(child)
  end
  return { cells = { shape.name, { "dim", tree.describe(shape) } }, branches = branches }
end

---@param shape saga.Shape
function tree.print_shape(shape)
  local root = bare(shape)
  style.print_table(add_rows(root.branches, "", { { { "bold", shape.name }, root.cells[2] } }))
end

-- A run's progress

---@class Progress
---@field steps table<string, table> by path
---@field reached table<string, boolean> those paths and the ones above them
---@field eventful table<string, boolean> likewise, of the steps that are not simply over
---@field visits table<string, integer> how many each loop has planned

---@param path string
---@return string?
local function parent_of(path) return path:match "^(.*)%[%d+%]$" or path:match "^(.*)%.[^.]*$" end

---@param run table
---@param events table[]
---@return Progress
local function index(run, events)
  local progress = { steps = {}, reached = {}, eventful = {}, visits = {} }
  for _, step in ipairs(run.steps) do
    local path, is_eventful = step.path, not UNEVENTFUL[step.status] or step.caught
    progress.steps[path] = step
    while path do
      progress.reached[path], progress.eventful[path] = true, progress.eventful[path] or is_eventful
      path = parent_of(path)
    end
  end
  for _, event in ipairs(events) do
    local is_visit = event.type == "node_routed" or event.type == "visit_ordered" and event.child
    local loop, number = (is_visit and event.step or ""):match "^(.*)%[(%d+)%]$"
    if loop then progress.visits[loop] = tonumber(number) end
  end
  return progress
end

---@param step table
---@param shape saga.Shape
---@return string
local function notes_on(step, shape)
  local notes, waits = {}, step.status == "waiting"
  if step.attempts > 1 then notes[1] = style.count(step.attempts, "attempt") end
  notes[#notes + 1] = step.child and ("%s %s"):format(shape.saga, step.child)
  notes[#notes + 1] = waits and shape.signals and "for " .. table.concat(shape.signals, " or ")
    or nil
  notes[#notes + 1] = step.failure and views.describe_failure(step.failure)
  notes[#notes + 1] = step.caught and "optional"
  notes[#notes + 1] = step.held_for
    and ("for service '%s'; see: skald services"):format(step.held_for)
  notes[#notes + 1] = step.wake_at and (waits and "until " or "next try at ") .. step.wake_at
  return table.concat(notes, "; ")
end

local with_progress

---@param shape saga.Shape
---@param prefix string
---@param progress Progress
---@param only_reached boolean?
---@return Branch[]
local function children_of(shape, prefix, progress, only_reached)
  local branches = {}
  for _, child in ipairs(shape.children or {}) do
    if not only_reached or progress.reached[prefix .. child.name] then
      branches[#branches + 1] = with_progress(child, prefix .. child.name, progress)
    end
  end
  return branches
end

---@param shape saga.Shape
---@param path string
---@param progress Progress
---@return Branch[]
local function visits_of(shape, path, progress)
  local branches, count, left_out, begun = {}, progress.visits[path], 0, 0
  local function note_left_out()
    branches[#branches + 1] = left_out > 0 and { cells = { ("%d more"):format(left_out) } } or nil
    left_out = 0
  end
  for number = 1, count do
    local visit = ("%s[%d]"):format(path, number)
    local is_at_end = count <= MOST_VISITS or number <= FEW_VISITS or number > count - FEW_VISITS
    if progress.reached[visit] then
      begun = begun + 1
      if is_at_end or progress.eventful[visit] and #branches < 4 * MOST_VISITS then
        note_left_out()
        local inside = children_of(shape, visit .. ".", progress, shape.kind == "machine")
        branches[#branches + 1] = { cells = { ("[%d]"):format(number) }, branches = inside }
      else
        left_out = left_out + 1
      end
    end
  end
  note_left_out()
  branches[#branches + 1] = begun < count and { cells = { ("%d not begun"):format(count - begun) } }
    or nil
  return branches
end

---@param shape saga.Shape
---@param path string
---@param progress Progress
---@return Branch
function with_progress(shape, path, progress)
  local step = progress.steps[path]
  local cells = step and { shape.name, style.status(step.status), notes_on(step, shape) }
    or { shape.name, { "dim", shape.children and shape.kind or "-" } }
  if step and step.status == "skipped" then return { cells = cells } end
  local branches = progress.visits[path] and visits_of(shape, path, progress)
    or children_of(shape, path .. ".", progress, shape.kind == "choice" and progress.reached[path])
  return { cells = cells, branches = branches }
end

---@param shape saga.Shape
---@param run table
---@param events table[] its journal
function tree.print_progress(shape, run, events)
  local progress = index(run, events)
  local branches = children_of(shape, "", progress)
  for path in pairs(tree.HAVE_NO_NODE) do
    branches[#branches + 1] = progress.steps[path]
      and with_progress({ name = path }, path, progress)
  end
  style.print_table(add_rows(branches, "", {}), "  ")
end

return tree

-- What a run of a machine remembers, in its flow's memory. Whatever changes a record must save it.
--
-- A frame is one execution of a machine: the run's own, or a sub-machine's. A step is one execution of a
-- task. A step that calls a service has the number of its visit as its id. All other ids are negative.

local exceptions = require "saga.seata.exceptions"
local names = require "skald.names"
local saga = require "saga"
local values = require "saga.seata.values"

local records = {}

records.ROOT = 0

---@class seata.Frame
---@field id integer
---@field machine string
---@field caller integer? a step
---@field depth integer
---@field last integer? its latest step, compensations aside. A change to this alone is not saved
---@field status string? nil while it goes forward
---@field compensation string?
---@field earlier_compensation string? before it was sent forward again
---@field exception seata.Exception? that is pending
---@field cause seata.Exception? the one that was, when its compensation began
---@field at_fail boolean?
---@field rollback seata.Rollback?

---@class seata.Step
---@field id integer
---@field frame integer
---@field state string? nil for the implicit compensation of a sub-machine
---@field before integer?
---@field status string "SU" until it turns out otherwise, which spares most steps a second save
---@field retries table<string, integer>? by rule
---@field child integer? a frame
---@field loop integer?
---@field index integer?
---@field output table? an iteration's
---@field is_skipped boolean?
---@field is_undone boolean?
---@field undoer integer? its latest compensation
---@field undoes integer? of a compensation
---@field is_in_place boolean? of a compensation: it is sent as that step's compensator

---@class seata.Run: seata.Evaluation
---@field first_sequence string? of the latest evaluation
---@field package evaluating integer?
---@field package sequences integer
---@field ctx saga.Context
---@field flow saga.Flow
---@field memory table
---@field machines table<string, seata.Machine>
---@field frames table<integer, seata.Frame>
---@field steps table<integer, seata.Step>
---@field ended seata.Frame[] those whose callers have yet to be told
local Run = {}
Run.__index = Run

---The start's parameters are in the run's input. They are not saved again, but their removal is.
---@param run seata.Run
local function take_parameters(run)
  local variables = run.ctx.input
  for name, value in next, variables do
    if value == saga.null then variables[name] = nil end
  end
  variables._business_key_ = run.ctx.key or variables._business_key_
  for name in next, run.memory.removed or {} do
    variables[name] = nil
  end
  run.memory.variables = run.memory.variables and values.copy(run.memory.variables, variables)
    or variables
end

---@param run seata.Run
local function restore_steps(run)
  local is_followed, main = {}, run.machines[run.frames[records.ROOT].machine]
  for id = 1, run.flow.visits do
    run.steps[id] = run.steps[id]
      or {
        id = id,
        frame = records.ROOT,
        state = main.by_node[run.flow:look_at(id)],
        before = id > 1 and id - 1 or nil,
        status = "SU",
      }
  end
  for _, step in pairs(run.steps) do
    is_followed[step.before or step] = true
  end
  for id, step in pairs(run.steps) do
    if not (is_followed[id] or step.undoes) then run.frames[step.frame].last = id end
  end
end

---It is kept between turns as `memory.unsaved`, and made anew when the memory is.
---@param ctx saga.Context
---@param flow saga.Flow
---@param machines table<string, seata.Machine>
---@return seata.Run
function records.open(ctx, flow, machines)
  local memory = flow.memory
  local run = memory.unsaved
  if run then
    run.ctx = ctx
    return run
  end
  memory.frames, memory.steps = memory.frames or {}, memory.steps or {}
  memory.loops, memory.collections = memory.loops or {}, memory.collections or {}
  run = {
    ctx = ctx,
    flow = flow,
    memory = memory,
    machines = machines,
    frames = memory.frames,
    steps = memory.steps,
    ended = {},
    evaluating = 0,
    sequences = 0,
    text = "",
  }
  memory.unsaved = setmetatable(run, Run)
  take_parameters(run)
  if memory.frames[records.ROOT] then restore_steps(run) end
  return run
end

---@param name string
---@param value any
function Run:remember(name, value)
  self.memory[name] = value
  self.flow:save(name)
end

---@return integer
function Run:new_id()
  self:remember("last_id", (self.memory.last_id or 0) - 1)
  return self.memory.last_id
end

---@generic T
---@param kind "frames"|"steps"|"loops"|"collections"
---@param record T
---@return T
function Run:save(kind, record)
  local id = record.id
  self.memory[kind][id] = record
  self.flow:save(kind, id)
  return record
end

---Most steps say no more than their visits do, and `restore_steps` makes those anew.
---@param step seata.Step
function Run:add_step(step)
  local id = step.id
  local is_plain = step.frame == records.ROOT
    and id > 0
    and (step.before or 0) == id - 1
    and not (step.loop or step.undoes)
  self.steps[id] = step
  if not is_plain then self:save("steps", step) end
end

---@param id integer a frame's
---@return string
local function variables_key(id) return id == records.ROOT and "variables" or "variables" .. id end

---@param id integer a frame's
---@return table
function Run:variables(id)
  if id == records.ROOT then return self.memory.variables end
  local memory, key = self.memory, variables_key(id)
  memory[key] = memory[key] or {}
  return memory[key]
end

---@param id integer a frame's
---@param name string
---@param value any
function Run:assign(id, name, value)
  local memory, variables = self.memory, self:variables(id)
  if id == records.ROOT and value == nil and variables[name] ~= nil then
    memory.removed = memory.removed or {}
    memory.removed[name] = true
    self.flow:save("removed", name)
  end
  variables[name] = value
  self.flow:save(variables_key(id), name)
end

---@param id integer a frame's
---@param parameters any only a map counts, and a null removes a variable
function Run:merge(id, parameters)
  if type(parameters) ~= "table" or parameters[1] ~= nil then return end
  for _, name in ipairs(names.sorted(parameters)) do
    self:assign(id, name, values.present(parameters[name]))
  end
end

---Going forward, a value past JSON's limits makes a dead letter, so that nothing is lost. Once the run
---is to stop, it must not stand in the way.
---@param value any
---@return boolean
function Run:may_store(value)
  return not self.memory.is_stopping or (pcall(saga.json.encode, { { value } }))
end

local IMPLICIT =
  { name = "its sub-machine's compensation", type = "CompensateSubMachine", catches = {} }

---@param frame seata.Frame
---@param name string?
---@return seata.State
function Run:state(frame, name)
  if not name then return IMPLICIT end
  return self.machines[frame.machine].states[name]
    or error(("this version has no state '%s'"):format(name), 0)
end

---@param step seata.Step
---@return seata.State
function Run:state_of(step) return self:state(self.frames[step.frame], step.state) end

---@param frame seata.Frame
---@param from integer? by default, its latest
---@return fun(): seata.Step? # newest first
function Run:steps_of(frame, from)
  local id = from or frame.last
  return function()
    local step = self.steps[id]
    id = step and step.before
    return step
  end
end

---@param state seata.State
---@param template seata.Template
---@param root any
---@param id integer? of the step that it is for
---@return any value
---@return seata.Exception? error of the engine's
function Run:evaluate(state, template, root, id)
  self.evaluating, self.sequences, self.first_sequence = id, 0, nil
  local evaluated, value = pcall(template, root, self)
  if evaluated then return value end
  if type(value) ~= "table" or not value.fault then error(value, 0) end
  local message = ("state '%s' cannot evaluate '%s': %s"):format(state.name, self.text, value.fault)
  return nil, exceptions.of_engine("VariablesAssignError", message)
end

---A step that is run again gets the same ones, so that it sends the same bytes.
---@return string
function Run:sequence()
  self.sequences = self.sequences + 1
  local value =
    self.ctx:uuid(("%s %s %d"):format(self.evaluating or self:new_id(), self.text, self.sequences))
  self.first_sequence = self.first_sequence or value
  return value
end

return records

-- The bookkeeping of a task with a Loop: which iteration to launch, and what comes of them all.

local saga = require "saga"
local values = require "saga.seata.values"
local verdicts = require "saga.seata.verdicts"

local loops = {}

---@class seata.Loop
---@field id integer
---@field frame integer
---@field state string
---@field total integer
---@field launched integer
---@field active integer
---@field completed integer
---@field is_complete boolean? its condition has held
---@field has_failed boolean?
---@field exception seata.Exception?
---@field route string? of the Catch that takes that
---@field error seata.Exception? of the engine's
---@field redo integer[]? steps to run again

---@param run seata.Run
---@param frame seata.Frame
---@param state seata.State
---@return seata.Loop? # nil if there is no collection, so that the task runs once
---@return seata.Exception? error
function loops.begin(run, frame, state)
  local items, problem = run:evaluate(state, state.loop.collection, run:variables(frame.id))
  if type(items) ~= "table" or items[1] == nil then return nil, problem end
  local id = run:new_id()
  run:save("collections", { id = id, items = items })
  return run:save("loops", {
    id = id,
    frame = frame.id,
    state = state.name,
    total = #items,
    launched = 0,
    active = 0,
    completed = 0,
  })
end

---@param run seata.Run
---@param step seata.Step an iteration
---@return table
function loops.context(run, step)
  local rules, items = run:state_of(step).loop, run.memory.collections[step.loop].items
  return values.overlay(
    run:variables(step.frame),
    { [rules.element] = items[step.index + 1], [rules.index] = step.index }
  )
end

---@param run seata.Run
---@param loop seata.Loop
---@param state seata.State
local function test_condition(run, loop, state)
  if loop.is_complete or not state.loop.is_complete then return end
  local counts = {
    nrOfInstances = loop.total + 0.0,
    nrOfActiveInstances = loop.active + 0.0,
    nrOfCompletedInstances = loop.completed + 0.0,
  }
  local holds, problem =
    run:evaluate(state, state.loop.is_complete, values.overlay(run:variables(loop.frame), counts))
  loop.is_complete, loop.error = holds == true or nil, loop.error or problem
end

---Counts it as under way.
---@param run seata.Run
---@param loop seata.Loop
---@param state seata.State
---@return seata.Step? # to launch now; a new one has no id
function loops.take_next(run, loop, state)
  if loop.has_failed or loop.error or loop.active >= state.loop.parallel then return nil end
  local step = loop.redo and run.steps[table.remove(loop.redo)]
  if not step then
    test_condition(run, loop, state)
    if loop.is_complete or loop.error or loop.launched == loop.total then return nil end
    step, loop.launched =
      { frame = loop.frame, state = loop.state, loop = loop.id, index = loop.launched },
      loop.launched + 1
  end
  loop.active = loop.active + 1
  return step
end

---@param loop seata.Loop
---@param step seata.Step that `take_next` has given, and that cannot be launched
function loops.put_back(loop, step)
  loop.active, loop.launched = loop.active - 1, step.id and loop.launched or step.index
end

---Among the exceptions of its iterations, one that leads to a trigger wins.
---@param run seata.Run
---@param loop seata.Loop
---@param step seata.Step
---@param exception seata.Exception?
---@param problem seata.Exception?
function loops.note_end(run, loop, step, exception, problem)
  loop.active, loop.completed = loop.active - 1, loop.completed + (step.status == "SU" and 1 or 0)
  loop.has_failed, loop.error =
    loop.has_failed or step.status ~= "SU" or exception ~= nil, loop.error or problem
  if not exception then return end
  local route = verdicts.catcher(run:state_of(step), exception)
  local is_trigger = route
    and run:state(run.frames[loop.frame], route).type == "CompensationTrigger"
  if is_trigger or not loop.exception or route and not loop.route then
    loop.exception, loop.route = exception, route
  end
end

---@param run seata.Run
---@param loop seata.Loop
---@return seata.Step[] # newest first
local function iterations(run, loop)
  local list = {}
  for step in run:steps_of(run.frames[loop.frame]) do
    if step.loop ~= loop.id then break end
    list[#list + 1] = step
  end
  return list
end

---@param run seata.Run
---@param loop seata.Loop
---@return table[]
function loops.outputs(run, loop)
  local outputs, all = saga.array(), iterations(run, loop)
  for i = #all, 1, -1 do
    outputs[#outputs + 1] = all[i].output
  end
  return outputs
end

---For a forward: what has not succeeded is run again.
---@param run seata.Run
---@param loop seata.Loop
function loops.reopen(run, loop)
  loop.redo = saga.array()
  loop.has_failed, loop.exception, loop.route, loop.error = nil, nil, nil, nil
  for _, step in ipairs(iterations(run, loop)) do
    loop.redo[#loop.redo + 1] = step.status ~= "SU" and not step.is_skipped and step.id or nil
  end
  loop.completed = loop.launched - #loop.redo
end

return loops

-- The course of a machine: from state to state, into its tasks, loops and sub-machines, and back.
--
-- Each function goes on until the frame waits for a visit or a sub-machine, or has ended. A frame that
-- has ended is put on the run's list, and its caller hears of it from there.

local debts = require "saga.seata.debts"
local exceptions = require "saga.seata.exceptions"
local loops = require "saga.seata.loops"
local values = require "saga.seata.values"
local verdicts = require "saga.seata.verdicts"

local course = {}

local MAX_DEPTH = 32
local NO_ARGUMENTS = {}

course.ERROR_CODE, course.ERROR_MESSAGE =
  "_statemachine_error_code_", "_statemachine_error_message_"

---@param run seata.Run
---@param frame seata.Frame
---@param exception seata.Exception? that stops it
local function finish(run, frame, exception)
  frame.exception = exception or frame.exception
  frame.status = frame.status or verdicts.of_frame(run, frame)
  if frame.earlier_compensation and not frame.compensation then
    frame.compensation = frame.status == "SU" and "FA" or frame.earlier_compensation
  end
  frame.rollback, run.ended[#run.ended + 1] = nil, frame
  run:save("frames", frame)
end

-- Tasks

---@param run seata.Run
---@param step seata.Step
---@param state seata.State
---@param parameters any
local function call_machine(run, step, state, parameters)
  local child = run.frames[step.child]
  if child and child.last and child.compensation ~= "SU" then
    child.caller = step.id
    run:merge(child.id, parameters)
    return course.forward(run, child)
  end
  step.child = run:new_id()
  child = run:save("frames", {
    id = step.child,
    machine = state.child,
    caller = step.id,
    depth = run.frames[step.frame].depth + 1,
  })
  run:merge(child.id, parameters)
  local problem = not run.machines[state.child] and ("there is no machine '%s'"):format(state.child)
    or child.depth > MAX_DEPTH and ("sub-machines are nested more than %d deep"):format(MAX_DEPTH)
  if problem then return finish(run, child, exceptions.of_engine("ObjectNotExists", problem)) end
  course.enter(run, child, run.machines[state.child].start)
end

---@param run seata.Run
---@param step seata.Step
---@param parameters any
local function compensate_machine(run, step, parameters)
  local child = run.frames[run.steps[step.undoes].child]
  child.caller = step.id
  run:merge(child.id, parameters)
  course.compensate(run, child)
end

---Starts a step, or starts it again.
---@param run seata.Run
---@param frame seata.Frame
---@param step seata.Step a new one has no id
---@param state seata.State
---@return seata.Exception? # an error of the engine's, and then it is not started
local function launch(run, frame, step, state)
  local flow, is_new = run.flow, not step.id
  local id = step.id or state.service and not step.is_in_place and flow.visits + 1 or run:new_id()
  local context = step.loop and loops.context(run, step) or run:variables(frame.id)
  local arguments, problem = NO_ARGUMENTS, nil
  if state.input then
    arguments, problem = run:evaluate(state, state.input, context, id)
  end
  if problem then return problem end
  if state.input and run.first_sequence then
    run:assign(frame.id, state.name .. "_business_key_", run.first_sequence)
  end
  if is_new and not step.undoes then
    step.before, frame.last = frame.last, id
  end
  step.id, step.status, step.retries = id, "SU", nil
  if is_new then
    run:add_step(step)
  else
    run:save("steps", step)
  end
  if step.is_in_place then
    flow:undo(step.undoes, arguments)
  elseif state.service and is_new then
    flow:visit(state.node, arguments)
  elseif state.service then
    flow:again(id, arguments)
  elseif state.child then
    call_machine(run, step, state, arguments[1])
  else
    compensate_machine(run, step, arguments[1])
  end
end

---@param state seata.State
---@param exception seata.Exception? that it has thrown
---@return string? next
---@return seata.Exception? uncaught
local function route(state, exception)
  if not exception then return state.next end
  local catcher = verdicts.catcher(state, exception)
  return catcher, not catcher and exception or nil
end

---@param run seata.Run
---@param frame seata.Frame
---@param name string?
---@param exception seata.Exception? that stops it instead
local function go_on(run, frame, name, exception)
  if exception then return finish(run, frame, exception) end
  return course.enter(run, frame, name)
end

---@param run seata.Run
---@param frame seata.Frame
---@param exception seata.Exception?
local function set_pending(run, frame, exception)
  frame.exception = exception
  run:save("frames", frame)
end

---@param run seata.Run
---@param loop seata.Loop
local function run_loop(run, loop)
  local frame = run.frames[loop.frame]
  local state = run:state(frame, loop.state)
  while not run.memory.is_stopping do
    local step = loops.take_next(run, loop, state)
    if not step then break end
    loop.error = launch(run, frame, step, state)
    if loop.error then loops.put_back(loop, step) end
  end
  run:save("loops", loop)
  if loop.active > 0 then return end
  local outputs = loops.outputs(run, loop)
  run:assign(frame.id, "loopResult", run:may_store(outputs) and outputs or nil)
  if loop.exception then set_pending(run, frame, loop.exception) end
  if loop.error then return finish(run, frame, loop.error) end
  return go_on(run, frame, route(state, loop.exception))
end

-- Compensation

---@param run seata.Run
---@param frame seata.Frame
---@param status string
---@param exception seata.Exception?
local function stop_compensating(run, frame, status, exception)
  frame.compensation = status
  return finish(run, frame, exception)
end

---@param run seata.Run
---@param step seata.Step
---@param state seata.State its compensation
---@return seata.Step
local function undoer_of(run, step, state)
  local earlier, own = run.steps[step.undoer], run:state_of(step)
  if earlier and earlier.state == own.compensation and not state.is_async then return earlier end
  return {
    frame = step.frame,
    state = own.compensation,
    undoes = step.id,
    is_in_place = own.is_undone_in_place or nil,
  }
end

---@param run seata.Run
---@param frame seata.Frame
local function undo_next(run, frame)
  local rollback = frame.rollback
  local step = debts.first(run, frame, rollback.due)
  run:save("frames", frame)
  if not step then
    frame.compensation, frame.rollback = "SU", nil
    return course.enter(run, frame, rollback.next)
  end
  rollback.due, rollback.tried = step.before, rollback.tried + 1
  local name = run:state_of(step).compensation
  if name and not run.machines[frame.machine].states[name] then
    return stop_compensating(run, frame, debts.first(run, frame, step.before) and "UN" or "SU")
  end
  local state = run:state(frame, name)
  local undoer = undoer_of(run, step, state)
  local problem = launch(run, frame, undoer, state)
  if problem then return stop_compensating(run, frame, "UN", problem) end
  step.undoer = undoer.id
  run:save("steps", step)
end

---As a trigger does. With nothing to undo, the frame ends with no compensation status.
---@param run seata.Run
---@param frame seata.Frame
---@param next_state string?
function course.compensate(run, frame, next_state)
  local irredeemable = debts.irredeemable(run, frame)
  if irredeemable then
    if frame.compensation == "SU" then frame.compensation = nil end -- of an earlier trigger
    local message = ("'%s' is for update, and has no CompensateState"):format(irredeemable.state)
    return finish(run, frame, exceptions.of_engine("ObjectNotExists", message))
  end
  if not debts.first(run, frame, frame.last) then return finish(run, frame) end
  frame.status, frame.compensation, frame.earlier_compensation = frame.status or "UN", nil, nil
  frame.cause, frame.exception = frame.cause or frame.exception, nil
  frame.rollback = { next = next_state, due = frame.last, tried = 0 }
  return undo_next(run, frame)
end

---@param run seata.Run
---@param frame seata.Frame
---@param undoer seata.Step
---@param exception seata.Exception?
---@param problem seata.Exception?
local function after_compensation(run, frame, undoer, exception, problem)
  if undoer.status == "SU" then
    run.steps[undoer.undoes].is_undone = true
    run:save("steps", run.steps[undoer.undoes])
    if not (exception or problem) then return undo_next(run, frame) end
  end
  local is_uncaught = problem ~= nil
    or exception ~= nil and not verdicts.catcher(run:state_of(undoer), exception)
  return stop_compensating(
    run,
    frame,
    debts.status_after(run, frame, undoer, is_uncaught),
    problem or exception
  )
end

-- The end of a step

---So that the engine shows it as failed, and keeps its key while it is unknown.
---@param run seata.Run
---@param status string
---@param problem seata.Exception?
local function overrule(run, status, problem)
  local why = problem and problem.message or "its status is " .. status
  run.flow:overrule(status == "FA" and "none" or "unknown", why)
end

---@param run seata.Run
---@param step seata.Step
---@param outcome seata.Outcome
function course.conclude(run, step, outcome)
  local frame, exception = run.frames[step.frame], outcome.exception
  local state = run:state(frame, step.state)
  local status, problem, is_ruled = verdicts.of_step(run, state, step, outcome, frame.exception)
  if status ~= "SU" and outcome.has_returned then overrule(run, status, problem) end
  local is_cleared = is_ruled and status == "SU"
  if is_cleared and frame.exception then set_pending(run, frame, nil) end
  local output
  if not problem then
    output, problem = verdicts.output(run, state, outcome.result)
  end
  if status ~= step.status or step.loop then run:save("steps", step).status = status end
  if step.loop then
    step.output = output
    loops.note_end(run, run.memory.loops[step.loop], step, exception, problem)
    return run_loop(run, run.memory.loops[step.loop])
  end
  for i = 1, output and #state.outputs or 0 do
    run:assign(frame.id, state.outputs[i].name, output[state.outputs[i].name])
  end
  if step.undoes then return after_compensation(run, frame, step, exception, problem) end
  if exception and not is_cleared then set_pending(run, frame, exception) end
  if problem then return finish(run, frame, problem) end
  return go_on(run, frame, route(state, exception))
end

---@param run seata.Run
---@param child seata.Frame that has ended
function course.return_from(run, child)
  local step, engine_error =
    run.steps[child.caller], child.exception and child.exception.engine_error and child.exception
  local status = child.compensation == "SU" and "FA"
    or child.compensation == "UN" and "UN"
    or child.status
  if run:state_of(step).type == "CompensateSubMachine" then
    status = debts.first(run, child, child.last) and (child.compensation or "UN") or "SU"
    return course.conclude(
      run,
      step,
      { status = status, result = values.copy(run:variables(child.id)) }
    )
  end
  local is_cut_short = run.memory.is_stopping and not step.undoes
  if engine_error and not is_cut_short then
    return course.conclude(run, step, { exception = engine_error })
  end
  local result = values.copy(run:variables(child.id))
  result._sub_statemachine_execution_status_ = status
  return course.conclude(
    run,
    step,
    { status = status, result = result, is_cut_short = is_cut_short }
  )
end

-- States

---Each gives the next state, or an exception that stops the frame.
---@type table<string, fun(run: seata.Run, frame: seata.Frame, state: seata.State): string?, seata.Exception?>
local PASSES = {}

function PASSES.Succeed() end

function PASSES.Fail(run, frame, state)
  frame.at_fail = true
  run:assign(frame.id, course.ERROR_CODE, state.error_code)
  run:assign(frame.id, course.ERROR_MESSAGE, state.message)
end

function PASSES.Choice(run, frame, state)
  for _, choice in ipairs(state.choices) do
    local holds, problem = run:evaluate(state, choice.holds, run:variables(frame.id))
    if holds == true or problem then return state.next or choice.to, problem end
  end
  if state.default then return state.next or state.default end
  return nil,
    exceptions.of_engine(
      "StateMachineNoChoiceMatched",
      ("no choice of '%s' holds, and it has no Default"):format(state.name)
    )
end

function PASSES.ScriptTask(run, frame, state)
  local arguments, problem = run:evaluate(state, state.input, run:variables(frame.id))
  if problem then return nil, problem end
  local result, exception =
    state.script(values.copy(type(arguments[1]) == "table" and arguments[1] or {}))
  if exception then set_pending(run, frame, exception) end
  local output, output_problem = verdicts.output(run, state, result)
  run:merge(frame.id, output)
  if output_problem then return nil, output_problem end
  return route(state, exception)
end

function PASSES.CompensateSubMachine(_, _, state)
  return nil,
    exceptions.of_engine(
      "ObjectNotExists",
      ("'%s' is not the compensation of any step"):format(state.name)
    )
end

---`id` and `before` are there so that the table need not grow when `launch` sets them.
---@param frame seata.Frame
---@param state seata.State
---@return seata.Step
local function new_step(frame, state)
  return { frame = frame.id, state = state.name, status = "SU", id = false, before = false }
end

---@param run seata.Run
---@param frame seata.Frame
---@param state seata.State
local function begin_task(run, frame, state)
  local loop, problem
  if state.loop then
    loop, problem = loops.begin(run, frame, state)
  end
  if loop then return run_loop(run, loop) end
  problem = problem or launch(run, frame, new_step(frame, state), state)
  if problem then return finish(run, frame, problem) end
end

---@param run seata.Run
---@param frame seata.Frame
---@param name string? nil ends it
function course.enter(run, frame, name)
  if run.memory.is_stopping then
    frame.status, name = frame.status or "UN", nil
  end
  if not name then return finish(run, frame) end
  local state = run:state(frame, name)
  if PASSES[state.type] then return go_on(run, frame, PASSES[state.type](run, frame, state)) end
  if state.type == "CompensationTrigger" then return course.compensate(run, frame, state.next) end
  return begin_task(run, frame, state)
end

-- Going forward again

---Once a step may have been undone, going forward could end in success without it. So then the
---compensation goes on instead.
---@param run seata.Run
---@param frame seata.Frame that has ended
function course.forward(run, frame)
  if debts.has_begun(run, frame) then return course.compensate(run, frame) end
  local step = run.steps[frame.last]
  frame.earlier_compensation = frame.compensation or frame.earlier_compensation
  frame.status, frame.compensation, frame.exception, frame.cause, frame.at_fail =
    nil, nil, nil, nil, nil
  run:save("frames", frame)
  run:assign(frame.id, course.ERROR_CODE, nil)
  run:assign(frame.id, course.ERROR_MESSAGE, nil)
  if not step then return course.enter(run, frame, run.machines[frame.machine].start) end
  local state = run:state_of(step)
  if step.loop then
    loops.reopen(run, run.memory.loops[step.loop])
    return run_loop(run, run.memory.loops[step.loop])
  end
  if step.status == "SU" or step.is_skipped then return course.enter(run, frame, state.next) end
  local problem = launch(run, frame, step, state)
  if problem then return finish(run, frame, problem) end
end

return course

-- A machine's `steer`: turns the engine's news into Seata's events and actions, and a machine that has
-- come to rest into a run that is completed, compensated or stuck.

local course = require "saga.seata.course"
local debts = require "saga.seata.debts"
local exceptions = require "saga.seata.exceptions"
local records = require "saga.seata.records"
local saga = require "saga"
local values = require "saga.seata.values"
local verdicts = require "saga.seata.verdicts"

local FIRST_REDRIVE_SECONDS, LONGEST_REDRIVE_SECONDS = 30, 3600
local STOPS = { cancelled = true, deadline = true }
local UNREAD = { has_returned = true } -- the outcome of a step whose result nothing looks at
local RUNNING = { status = "RU", compensation_status = saga.null }

---@type table<string, fun(run: seata.Run, news: saga.News, root: seata.Frame)>
local HEARERS = {}

---@param run seata.Run
---@param step seata.Step
---@param news saga.News
local function hear_failure(run, step, news)
  if STOPS[news.failure.kind] then
    return course.conclude(
      run,
      step,
      { status = news.effect == "none" and "FA" or "UN", is_cut_short = true }
    )
  end
  local exception = exceptions.of_failure(news.failure)
  local wait = not (run.memory.is_stopping and not step.undoes)
    and verdicts.retry(run:state_of(step), step, exception)
  if wait then
    run:save("steps", step)
    return (step.is_in_place and run.flow.undo or run.flow.again)(run.flow, news.visit, nil, wait)
  end
  exception.visit = news.visit
  local may_have_arrived = news.failure.kind == "unavailable" and news.effect ~= "none"
  course.conclude(run, step, { exception = exception, may_have_arrived = may_have_arrived })
end

function HEARERS.visit(run, news)
  local step = run.steps[news.visit]
  if news.phase == "compensate" then step = run.steps[step.undoer] end
  if news.failure then return hear_failure(run, step, news) end
  local state = run:state_of(step)
  course.conclude(
    run,
    step,
    (state.rules or state.outputs) and { result = values.present(news.result), has_returned = true }
      or UNREAD
  )
end

function HEARERS.rollback(run, news, root)
  run:merge(root.id, news.data)
  run:remember("is_rolling_back", true)
  if run.flow.busy > 0 then return run:remember("is_stopping", true) end
  course.compensate(run, root)
end

function HEARERS.retry(run, news, root)
  run:merge(root.id, news.data)
  if run.memory.is_rolling_back then return course.compensate(run, root) end
  course.forward(run, root)
end

---@param run seata.Run
---@param root seata.Frame
local function skip_failed_step(run, root)
  local skipped
  for step in run:steps_of(root) do
    local has_failed = step.status ~= "SU" and not step.is_skipped and not step.is_undone
    if has_failed and (not skipped or step.loop and step.loop == skipped.loop) then
      skipped, step.is_skipped = step, true
      run:save("steps", step)
    end
  end
end

---Of a sub-machine that is compensated step by step, it skips only the step that is due.
---@param run seata.Run
---@param frame seata.Frame
local function skip_compensation(run, frame)
  local step = debts.irredeemable(run, frame) or debts.first(run, frame, frame.last)
  if not step then return end
  local undoer = run.steps[step.undoer]
  local child = undoer
    and run:state_of(undoer).type == "CompensateSubMachine"
    and run.frames[step.child]
  if child then skip_compensation(run, child) end
  step.is_undone = not (child and debts.first(run, child, child.last)) or nil
  run:save("steps", step)
end

---On the way back, it is the compensation that is skipped.
function HEARERS.skip(run, news, root)
  run:merge(root.id, news.data)
  if not (root.compensation and not root.earlier_compensation or run.memory.is_rolling_back) then
    skip_failed_step(run, root)
    return course.forward(run, root)
  end
  skip_compensation(run, root)
  root.compensation = not debts.first(run, root, root.last) and "SU" or root.compensation
  course.compensate(run, root)
end

-- Coming to rest

---@param run seata.Run
---@param root seata.Frame
---@return table
local function details_of(run, root)
  local variables, exception = run:variables(root.id), root.exception or root.cause
  return {
    status = root.status,
    compensation_status = root.compensation or saga.null,
    error_code = variables[course.ERROR_CODE],
    error_message = variables[course.ERROR_MESSAGE],
    exception = exception and { class = exception.class, message = exception.message },
    engine_error = exception and exception.engine_error,
  }
end

---@param run seata.Run
---@param root seata.Frame
---@return string? # the state of the latest step that has not succeeded
local function failed_state(run, root)
  for step in run:steps_of(root) do
    if step.status ~= "SU" and not step.is_skipped then return step.state end
  end
end

---@param run seata.Run
---@param root seata.Frame
---@param details table
---@return table
local function failure_of(run, root, details)
  local exception, state = root.exception or root.cause or {}, failed_state(run, root)
  local why = { details.error_message }
  why[#why + 1] = exception.message or state and ("'%s' has not succeeded"):format(state)
  return {
    kind = exception.kind ~= "bug" and exception.kind or nil,
    code = details.error_code or exception.engine_error or exception.class or root.status,
    message = table.concat(why, ": "),
    visit = exception.visit,
  }
end

---@param run seata.Run
---@param frame seata.Frame
---@return string? # the state of the compensation at which its rollback has stopped
local function failed_compensation(run, frame)
  local step = debts.first(run, frame, frame.last)
  local undoer = step and run.steps[step.undoer]
  return undoer
    and (step.child and failed_compensation(run, run.frames[step.child]) or undoer.state)
end

---@param run seata.Run
---@param root seata.Frame
---@param failure table
local function park(run, root, failure)
  local culprit = not root.earlier_compensation and failed_compensation(run, root)
  if culprit then
    local why = root.exception and ": " .. root.exception.message or ""
    failure.message = ("'%s' has not succeeded%s"):format(culprit, why)
  end
  local statuses = root.compensation
      and ("%s, compensation %s"):format(root.status, root.compensation)
    or root.status
  failure.message = ("the machine is %s%s%s"):format(
    statuses,
    failure.message ~= "" and ": " or "",
    failure.message
  )
  if run.machines[root.machine].recovers_forward then
    local redrives = run.memory.redrives or 0
    failure.redrive =
      math.min(FIRST_REDRIVE_SECONDS << math.min(redrives, 10), LONGEST_REDRIVE_SECONDS)
    run:remember("redrives", redrives + 1)
  end
  run.flow:park(failure)
end

---@param run seata.Run
---@param root seata.Frame
local function come_to_rest(run, root)
  local flow, is_rolling_back = run.flow, run.memory.is_rolling_back
  if is_rolling_back and not debts.first(run, root, root.last) then root.compensation = "SU" end
  local details = details_of(run, root)
  flow:show(details)
  if
    root.compensation == "SU"
    or root.status == "FA" and not (root.compensation or is_rolling_back)
  then
    flow:fail(failure_of(run, root, details))
  elseif root.status == "SU" and not is_rolling_back then
    flow:complete(run:variables(root.id))
  else
    park(run, root, failure_of(run, root, details))
  end
end

---@param run seata.Run
---@param root seata.Frame
local function tell_callers(run, root)
  local told = 0
  while run.ended[told + 1] do
    told = told + 1
    local frame = run.ended[told]
    if frame ~= root then
      course.return_from(run, frame)
    elseif run.memory.is_stopping then
      run:remember("is_stopping", nil)
      course.compensate(run, root)
    else
      come_to_rest(run, root)
    end
  end
  if told > 0 then run.ended = {} end
end

---@param machines table<string, seata.Machine>
---@param main seata.Machine
---@return fun(ctx: saga.Context, news: saga.News, flow: saga.Flow)
return function(machines, main)
  return function(ctx, news, flow)
    local run = records.open(ctx, flow, machines)
    if news.type ~= "visit" then flow:show(RUNNING) end
    if news.type == "start" then
      course.enter(
        run,
        run:save("frames", { id = records.ROOT, machine = main.name, depth = 0 }),
        main.start
      )
    else
      HEARERS[news.type](run, news, run.frames[records.ROOT])
    end
    if run.ended[1] then tell_callers(run, run.frames[records.ROOT]) end
  end
end

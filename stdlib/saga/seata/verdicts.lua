-- Seata's rules of judgement: whether to retry, the status of a step, its Output, which Catch applies,
-- and the status of a machine that has ended.

local exceptions = require "saga.seata.exceptions"

local verdicts = {}

---@class seata.Outcome
---@field result any
---@field has_returned boolean? its service has, so the engine takes it for a success
---@field exception seata.Exception? that the task has thrown
---@field status string? that it has unless a rule says otherwise
---@field is_cut_short boolean? by a cancel, so no rule applies
---@field may_have_arrived boolean? some send of it, though the last was never sent

---Counts the retry, if there is one.
---@param state seata.State
---@param step seata.Step
---@param exception seata.Exception
---@return number? seconds to wait
function verdicts.retry(state, step, exception)
  for number, rule in ipairs(state.retries or {}) do
    local applies = rule.classes and exceptions.is_any(exception, rule.classes)
      or not rule.classes
        and (exceptions.stems_from(exception, exceptions.CONNECT) or exceptions.stems_from(
          exception,
          exceptions.READ_TIMEOUT
        ))
    if applies then
      step.retries = step.retries or {}
      local spent = step.retries[tostring(number)] or 0
      step.retries[tostring(number)] = spent + 1
      return spent < rule.most and rule.wait(spent) or nil
    end
  end
end

---@param state seata.State
---@param exception seata.Exception
---@return string? # the state that catches it
function verdicts.catcher(state, exception)
  for _, catch in ipairs(state.catches) do
    if exceptions.is_any(exception, catch.classes) then return catch.to end
  end
end

---@param run seata.Run
---@param state seata.State
---@param result any
---@param exception seata.Exception?
---@return string? status
---@return seata.Exception? error
local function by_rules(run, state, result, exception)
  for _, rule in ipairs(state.rules) do
    if rule.class then
      if exception and exceptions.is_any(exception, { rule.class }) then return rule.status end
    else
      local holds, problem = run:evaluate(state, rule.holds, result)
      if holds == true or problem then return not problem and rule.status or nil, problem end
    end
  end
end

---@param run seata.Run
---@param state seata.State
---@param step seata.Step
---@param outcome seata.Outcome
---@param pending seata.Exception? a step is judged as if it had thrown that
---@return string status
---@return seata.Exception? error of the engine's
---@return boolean? is_ruled one of its own Status rules has decided
function verdicts.of_step(run, state, step, outcome, pending)
  local exception, status, problem = outcome.exception or pending, nil, nil
  if state.is_async or outcome.is_cut_short then return outcome.status or "SU" end
  if state.rules then
    status, problem = by_rules(run, state, outcome.result, exception)
  end
  if status then return status, nil, true end
  if outcome.status and not problem then return outcome.status end
  local may_change = state.is_update or step.undoes
  if exception and not problem then
    local is_unsent = exceptions.stems_from(exception, exceptions.CONNECT)
      and not outcome.may_have_arrived
    return may_change and not is_unsent and "UN" or "FA"
  end
  if not state.rules then return "SU" end
  return may_change and "UN" or "FA",
    problem or exceptions.of_engine(
      "NoMatchedStatus",
      ("no Status rule of '%s' matches its result"):format(state.name)
    )
end

---@param run seata.Run
---@param state seata.State
---@param result any
---@return table? variables
---@return seata.Exception? error of the engine's
function verdicts.output(run, state, result)
  if result == nil or not state.outputs then return nil end
  local variables = {}
  for _, output in ipairs(state.outputs) do
    local value, problem = run:evaluate(state, output.value, result)
    if value == nil then
      return nil,
        problem or exceptions.of_engine(
          "VariablesAssignError",
          ("the Output '%s' of '%s' is null"):format(output.name, state.name)
        )
    end
    variables[output.name] = value
  end
  return run:may_store(variables) and variables or nil
end

---@param run seata.Run
---@param step seata.Step
---@return boolean # for a sub-machine, whether any of its own steps has
local function has_changed_data(run, step)
  if step.status == "FA" then return false end
  if not step.child then return run:state_of(step).is_update end
  for inner in run:steps_of(run.frames[step.child]) do
    if has_changed_data(run, inner) then return true end
  end
  return false
end

---@param run seata.Run
---@param frame seata.Frame that has come to an end, going forward
---@return string
function verdicts.of_frame(run, frame)
  local has_failed, has_updated, has_tried_update = false, false, false
  for step in run:steps_of(frame) do
    local state, status = run:state_of(step), not step.is_skipped and step.status
    if status == "UN" then return "UN" end
    has_failed = has_failed or status == "FA"
    has_tried_update = has_tried_update or state.is_update
    has_updated = has_updated or state.is_update and has_changed_data(run, step)
  end
  local exception = frame.exception
  if has_failed then return has_updated and "UN" or "FA" end
  if exception then
    return (has_updated or exceptions.stems_from(exception, exceptions.READ_TIMEOUT)) and "UN"
      or "FA"
  end
  if frame.at_fail then return has_tried_update and "UN" or "FA" end
  return "SU"
end

return verdicts

-- The bookkeeping of a compensation: which steps are due, and what its status is when it stops.

local debts = {}

---@class seata.Rollback
---@field next string? where the machine goes on if all succeed
---@field due integer? the step to look at next
---@field tried integer

---@param run seata.Run
---@param step seata.Step
---@return boolean
local function is_due(run, step)
  return step.status ~= "FA" and not step.is_undone and run:state_of(step).is_update
end

---@param run seata.Run
---@param frame seata.Frame
---@param from integer?
---@return seata.Step? # the newest that is due, from there back
function debts.first(run, frame, from)
  if not from then return nil end
  for step in run:steps_of(frame, from) do
    if is_due(run, step) then return step end
  end
end

---@param run seata.Run
---@param frame seata.Frame
---@return seata.Step? # one that is due, and has no compensation
function debts.irredeemable(run, frame)
  for step in run:steps_of(frame) do
    local state = run:state_of(step)
    if is_due(run, step) and not (state.compensation or state.child) then return step end
  end
end

---@param run seata.Run
---@param frame seata.Frame
---@return boolean # whether any step has been undone, or may have
function debts.has_begun(run, frame)
  for step in run:steps_of(frame) do
    if step.is_undone or step.undoer and run.steps[step.undoer].status ~= "FA" then return true end
  end
  return false
end

---@param run seata.Run
---@param frame seata.Frame
---@param undoer seata.Step that has failed or thrown
---@param is_uncaught boolean
---@return string
function debts.status_after(run, frame, undoer, is_uncaught)
  local others_wait = debts.first(run, frame, run.steps[undoer.undoes].before) ~= nil
  if undoer.status == "SU" and not others_wait then return "SU" end
  return undoer.status == "FA"
      and frame.rollback.tried == 1
      and others_wait
      and not is_uncaught
      and "FA"
    or "UN"
end

return debts

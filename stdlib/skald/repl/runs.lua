-- Runs as the prompt holds them: the API's fields, which the verbs bring up to date, and for a run
-- that is being stepped through, its `ctx` and its `last` call.

local json = require "skald.json"
local options = require "skald.options"
local views = require "skald.toolkit.views"

local runs = {}

---Verbs add themselves here, so that `r:retry()` is `retry(r)`.
runs.methods = {}

local Run = { __index = runs.methods }

---@param value any
---@return boolean
function runs.is_run(value) return getmetatable(value) == Run end

---@param fresh table as the API gives it
---@param run table? to bring up to date
---@return table
function runs.adopt(fresh, run) return views.refill(run or setmetatable({}, Run), fresh) end

---@param message table? a request or reply of a journal's detail
---@return table?
local function with_decoded_body(message)
  local body, problem = json.decode(message and message.body or "")
  if not problem then message.body = body end
  return message
end

---@param run table
---@param events table[] its whole journal
function runs.add_stepping_view(run, events)
  local previews = {}
  for _, event in ipairs(events) do
    if event.type == "step_paused" then previews[event.step] = event.result end
    if event.detail and event.detail.request then
      run.last = {
        step = event.step,
        phase = event.phase,
        request = with_decoded_body(event.detail.request),
        reply = with_decoded_body(event.detail.reply),
      }
    end
  end
  for _, step in ipairs(run.steps) do
    if step.status == "paused" and not run.next then
      run.next = { step = step.path, phase = step.phase or "action" }
      run.ctx = options.merge(previews[step.path], {
        id = run.id,
        key = run.key,
        input = run.input,
        started_at = run.created_at,
        attempt = (step.phase_attempts or step.attempts) + 1,
      })
    end
  end
end

return runs

-- What the API answers, as the tools want it: nil for null, and a failure in words.

local json = require "skald.json"

local views = {}

---@param value any
---@return any
function views.present(value)
  if value ~= json.null then return value end
end

---Brings a run up to date in place, with nil for null.
---@param run table
---@param fresh table as the API gives it
---@return table
function views.refill(run, fresh)
  for name in pairs(run) do
    run[name] = nil
  end
  for name, value in pairs(fresh) do
    run[name] = views.present(value)
  end
  return run
end

---@param failure table an event, or a run's or step's failure
---@return string
function views.describe_failure(failure)
  local code, message = views.present(failure.code), views.present(failure.message)
  local named = code and code ~= failure.kind and code ~= "lua_error"
  local what = named and ("%s (%s)"):format(failure.kind, code) or failure.kind
  return message and message ~= code and what .. ": " .. message or what
end

---@param failure table
---@return string
function views.describe_run_failure(failure)
  return (views.present(failure.step) and failure.step .. ": " or "")
    .. views.describe_failure(failure)
end

return views

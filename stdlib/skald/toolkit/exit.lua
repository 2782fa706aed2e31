-- Exit statuses, and how a command stops with one.

local exit = { COMPENSATED = 1, FINDING = 1, USAGE = 2, STUCK = 3, TROUBLE = 4 }

---@param status integer
---@param format string
---@param ... any
function exit.with(status, format, ...) error { status = status, message = format:format(...) } end

---For bad usage, or a bad script, input or setting.
---@param format string
---@param ... any
function exit.usage(format, ...) exit.with(exit.USAGE, format, ...) end

---Of what `exit.with` has raised. Any other error goes on.
---@param problem any
---@return string
function exit.message_of(problem)
  return type(problem) == "table" and problem.message or error(problem, 0)
end

return exit

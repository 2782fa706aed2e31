-- The command line: finds the command, runs it, and turns what it raises into an exit status.

local arguments = require "skald.cli.arguments"
local commands = require "skald.cli.commands"
local exit = require "skald.toolkit.exit"
local style = require "skald.toolkit.style"
local system = require "skald.system"

---@param words string[]
---@return integer?
local function dispatch(words)
  local command, operands, flags = arguments.parse(words)
  if flags.version then
    print("skald " .. system.version)
  elseif flags.help then
    print(require("skald.cli.help").text(command))
  elseif not command then
    io.stderr:write(require("skald.cli.help").text(), "\n")
    return exit.USAGE
  else
    style.log_as_json(flags.log == "json")
    return require("skald.cli." .. commands.by_name[command].module)[command](
      flags,
      table.unpack(operands)
    )
  end
end

---@param problem any
---@return any
local function keep_traceback(problem)
  return type(problem) == "table" and problem or debug.traceback(problem, 2)
end

---@param words string[]
---@return integer status
return function(words)
  io.stdout:setvbuf "line"
  local ran, result = xpcall(dispatch, keep_traceback, words)
  if ran then return result or 0 end
  if type(result) ~= "table" then error(result, 0) end
  style.complain(result.message)
  return result.status
end

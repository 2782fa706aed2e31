-- Evaluates what is typed, as an expression if it is one. An error or Ctrl-C ends only that chunk.

local pretty = require "skald.repl.pretty"
local style = require "skald.toolkit.style"
local system = require "skald.system"

local evaluator = {}

local CHUNK_NAME = "=repl"

---The text that is being evaluated.
evaluator.text = ""

---Each chunk has its own locals, so a leading `local` is dropped to make its names last.
---@param text string
---@param globals table?
---@return function?
---@return string? problem
---@return boolean? unfinished
local function compile(text, globals)
  local expression, expression_problem = load("return " .. text, CHUNK_NAME, "t", globals)
  if expression then return expression end
  local statement, problem = load(text, CHUNK_NAME, "t", globals)
  if statement then
    local lasting = text:gsub("^(%s*local%s+[%w_]+)%s*<const>", "%1 "):gsub("^(%s*)local%s", "%1")
    return load(lasting, CHUNK_NAME, "t", globals) or statement
  end
  return nil, problem, problem:find "<eof>$" ~= nil or expression_problem:find "<eof>$" ~= nil
end

---@param text string
---@return boolean
function evaluator.is_unfinished(text) return select(3, compile(text)) or false end

---Called now and then while the user's own code runs.
function evaluator.meanwhile() end

-- Only the user's own code is broken into. A verb notices Ctrl-C itself, and tidies up.
local function check_interrupt()
  local is_users = debug.getinfo(2, "S").source:sub(1, 2) ~= "=["
  if not system.await_signal(0) then return is_users and evaluator.meanwhile() end
  debug.sethook(check_interrupt, "", 1) -- so that a pcall around the loop does not save it
  if is_users then error { message = "interrupted" } end
end

---Makes the running coroutine stop at Ctrl-C.
function evaluator.watch() debug.sethook(check_interrupt, "", 10000) end

---@param problem any
---@return string
local function describe(problem)
  if type(problem) == "table" and problem.message then
    return problem.kind and tostring(problem) or problem.message
  end
  return type(problem) == "string" and problem:gsub("^%[[%w._]+%]:%d+: ", "")
    or pretty.show(problem)
end

---@param globals table
---@param ... any
local function show_results(globals, ...)
  if select("#", ...) == 0 then return end
  globals._ = ...
  pretty.print(...)
end

---@param text string
---@param globals table
---@return boolean worked
function evaluator.evaluate(text, globals)
  local chunk, problem = compile(text, globals)
  local worked = false
  if chunk then
    evaluator.text = text
    pretty.forget_shown()
    evaluator.watch()
    worked, problem = pcall(function() show_results(globals, chunk()) end)
    debug.sethook()
  end
  if worked then return true end
  style.clear_line()
  io.flush()
  io.stderr:write("error: ", style.lines(describe(problem)), "\n")
  return false
end

return evaluator

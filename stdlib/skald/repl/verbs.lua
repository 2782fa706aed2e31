-- The globals of the prompt. Most verbs are the command line's own commands, with a table for flags.

local arguments = require "skald.cli.arguments"
local commands = require "skald.cli.commands"
local driving = require "skald.repl.driving"
local evaluator = require "skald.repl.evaluator"
local exit = require "skald.toolkit.exit"
local help = require "skald.repl.help"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local pretty = require "skald.repl.pretty"
local runs = require "skald.repl.runs"
local typed = require "skald.repl.typed"

local verbs = {}

local NOT_VERBS = {
  run = true,
  serve = true,
  repl = true,
  participants = true,
  test = true,
  drill = true,
  init = true,
  copy = true,
  completion = true,
  man = true,
}
local ONLY_LOOK = {
  runs = true,
  nodes = true,
  show = true,
  graph = true,
  services = true,
  versions = true,
  ["dead-letters"] = true,
}
local ON_A_RUN = {
  "show",
  "retry",
  "skip",
  "cancel",
  "compensate",
  "signal",
  "migrate",
  "wait",
  "step",
  "fail",
  "continue",
}

---@param name string
---@param value any
---@return string|string[]|true|nil
local function as_flag(name, value)
  local flag = commands.flags[name]
  if flag.repeats then
    local last_first = {}
    for _, each in ipairs(type(value) == "table" and value or { value }) do
      table.insert(last_first, 1, tostring(each))
    end
    return last_first
  end
  if name == "data" or type(value) == "table" then return json.encode(value) end
  return flag.value and tostring(value) or value or nil
end

---@param command Command
---@param given table?
---@return Flags
local function to_flags(command, given)
  local valid, flags = {}, {}
  for name in command.flags:gmatch "%S+" do
    valid[name:gsub("-", "_")] = commands.is_for_the_repl(command, name) and name or nil
  end
  for name, value in pairs(given or {}) do
    local flag = valid[name]
      or exit.usage("%s has no option '%s'%s", command.name, name, names.hint(name, valid))
    flags[flag] = as_flag(flag, value)
  end
  return flags
end

---Runs a command that only prints, and keeps what it prints for when its value is shown.
---@param work function
---@return any
local function with_output_kept(work)
  local lines, real_print = {}, print
  _G.print = function(line) lines[#lines + 1] = line or "" end
  local worked, status, value = pcall(work)
  _G.print = real_print
  if not worked then error(status, 0) end
  return pretty.with_view(value or {}, table.concat(lines, "\n"))
end

---Makes runs of what a command has returned, and brings the caller's own up to date.
---@param value any
---@param own table?
---@return any
local function adopt(value, own)
  if type(value) ~= "table" then return value end
  if value.steps then return runs.adopt(value, own) end
  for i, each in ipairs(value) do
    value[i] = each.steps and runs.adopt(each) or each
  end
  return value
end

---@param command Command
---@param client Session
---@return function
local function command_verb(command, client)
  return function(...)
    local operands, own = { ... }, runs.is_run(...) and ... or nil
    for i = 2, select("#", ...) do
      if operands[i] ~= nil and operands[i - 1] == nil then
        exit.usage("argument %d of %s is nil", i - 1, command.name)
      end
    end
    local last = operands[#operands]
    local flags = to_flags(
      command,
      type(last) == "table" and not runs.is_run(last) and table.remove(operands) or nil
    )
    for i, operand in ipairs(operands) do
      operands[i] = runs.is_run(operand) and operand.id or tostring(operand)
    end
    local fits, problem = pcall(arguments.check, command, operands, flags)
    if not fits then
      local usage = ("see help(%q); a run's methods take a colon"):format(
        (command.name:gsub("-", "_"))
      )
      exit.usage("%s", (problem.message:gsub("usage: skald .*", usage)))
    end
    flags.session = client
    local function work()
      local status, value =
        require("skald.cli." .. command.module)[command.name](flags, table.unpack(operands))
      value = adopt(value, not ONLY_LOOK[command.name] and own or nil)
      if runs.is_run(value) and value.stepping then
        runs.add_stepping_view(value, client:events_of(value.id))
      end
      return status, value
    end
    if ONLY_LOOK[command.name] and operands[1] ~= "replay" then return with_output_kept(work) end
    local status, value = work()
    if status == exit.USAGE or status == exit.FINDING and not value then
      exit.usage("%s has not succeeded", command.name)
    end
    if value then return pretty.as_shown(value) end
  end
end

---Coroutines do not inherit the hook that stops a loop at Ctrl-C.
---@param create fun(body: function): any
---@return fun(body: function): any
local function watching(create)
  return function(body)
    return create(function(...)
      evaluator.watch()
      return body(...)
    end)
  end
end

---@param client Session
---@param leave fun(status: any)
---@return table # empty, for the user's own; the verbs and Lua's globals are behind it
function verbs.globals(client, leave)
  local saga = typed.saga_module(client)
  local built_in = setmetatable(
    { saga = saga, service = saga.service, help = help, exit = leave },
    { __index = _G }
  )
  local globals = setmetatable({}, { __index = built_in })
  built_in._G = globals
  built_in.require = function(name) return name == "saga" and saga or require(name) end
  built_in.coroutine = options.merge(
    coroutine,
    { create = watching(coroutine.create), wrap = watching(coroutine.wrap) }
  )
  for _, command in ipairs(commands.all) do
    if not NOT_VERBS[command.name] then
      built_in[command.name:gsub("-", "_")] = command_verb(command, client)
    end
  end
  local send_signal = built_in.signal
  function built_in.signal(run, name, payload, given)
    return send_signal(run, name, json.encode(payload == nil and {} or payload), given or {})
  end
  for name, verb in pairs(driving.verbs(client, globals, saga)) do
    built_in[name] = verb
  end
  for _, name in ipairs(ON_A_RUN) do
    runs.methods[name] = built_in[name]
  end
  built_in.step = saga.step -- at the prompt, stepping is r:step()
  built_in.fail, built_in.continue = nil, nil
  return globals
end

return verbs

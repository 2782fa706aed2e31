-- Gives each ScriptTask a function: the user's replacement, or else its own text if that is Lua.

local exceptions = require "saga.seata.exceptions"
local options = require "skald.options"
local saga = require "saga"
local states = require "saga.seata.states"
local values = require "saga.seata.values"

local scripts = {}

---Its variables are its globals, in front of the sandbox's.
---@param state seata.State
---@param globals table
---@return fun(variables: table): any
local function compile(state, globals)
  local text, current =
    states.required(state.written, state.site, "ScriptContent", options.string), nil
  local environment = setmetatable({}, {
    __index = function(_, name)
      if current[name] ~= nil then return current[name] end
      return globals[name]
    end,
    __newindex = function(_, name, value) current[name] = value end,
  })
  local chunk = load("return " .. text, "=script", "t", environment)
  local problem
  if not chunk then
    chunk, problem = load(text, "=script", "t", environment)
  end
  if not chunk then options.refuse(state.site, "has a script that is not Lua: %s", problem) end
  return function(variables)
    current = variables
    return chunk()
  end
end

---Through JSON, so that it is the same after a restart, and shares nothing with the context.
---@param value any
---@return any
local function afresh(value) return values.present((saga.json.decode(saga.json.encode(value)))) end

---@param state seata.State
---@param replacement? fun(variables: table): any
---@param globals table
---@param module string where a replacement would be
function scripts.attach(state, replacement, globals, module)
  local language = states.field(state.written, state.site, "ScriptType", options.string) or "groovy"
  if not replacement and language:lower() ~= "lua" then
    options.refuse(
      state.site,
      "has a script in %s, '%s'; give it in Lua, in %s: return { scripts = { [%q] = function(variables) ... end } }",
      language,
      tostring(state.written.ScriptContent),
      module,
      state.name
    )
  end
  local run = replacement or compile(state, globals)
  function state.script(variables)
    local ran, result = pcall(function() return afresh(run(afresh(variables))) end)
    if ran then return result end
    return nil,
      type(result) == "table" and exceptions.read(result) or {
        class = exceptions.RUNTIME,
        message = tostring(result),
      }
  end
end

return scripts

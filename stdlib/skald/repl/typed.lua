-- The `saga` of the prompt: services that can be called by hand, and sagas that remember their text.
--
-- A typed saga is run from that text, like any stored version, so the text must stand alone. The only
-- names of the prompt's that it may use are those that stand for a service or a part of `saga`.

local evaluator = require "skald.repl.evaluator"
local exit = require "skald.toolkit.exit"
local hand_service = require "skald.toolkit.hand_service"
local json = require "skald.json"
local nodes = require "saga.nodes"
local options = require "skald.options"

local typed = {}

---@type table<string, TypedSaga> by name: the one that was typed last
typed.newest = {}

local FILE = "repl.lua"

-- Every script has these. The REPL's own Lua must not get the sandbox's changes, so they are listed.
local STANDARD =
  [[ _G _VERSION assert error getmetatable ipairs load math next os pairs pcall print rawequal
  rawget rawlen rawset require select setmetatable string table tonumber tostring type utf8 xpcall ]]

---@class TypedSaga
---@field name string
---@field text string? the expression that declares it
local Saga = {}

---@return string
function Saga:__tostring() return ("saga '%s'"):format(self.name) end

---The shortest stretch of the chunk, from `saga "name"` on, that is a whole declaration.
---@param chunk string
---@param name string
---@return string?
local function find_declaration(chunk, name)
  local opening = "%f[%w_]saga%s*%(?%s*[\"']" .. name:gsub("%p", "%%%0") .. "[\"']%s*%)?"
  local from, to = chunk:find(opening)
  if to and chunk:find(opening, to) then
    exit.usage("saga '%s' is named twice in one entry; type each by itself", name)
  end
  for ends in chunk:gmatch("()[})]", (to or #chunk) + 1) do
    if load("return " .. chunk:sub(from, ends)) then return chunk:sub(from, ends) end
  end
end

---Whether the expression reads `name` from outside itself: the compiler knows, and makes an upvalue.
---@param expression string
---@param name string
---@return boolean
local function is_free(expression, name)
  local chunk = load(("local %s; return function() return %s end"):format(name, expression))
  if not chunk then return false end -- a keyword
  local inner = chunk()
  return debug.getupvalue(inner, 1) == name or debug.getupvalue(inner, 2) == name
end

---@param value any
---@param saga table the prompt's
---@return string? # Lua that gives the same in a script
local function definition_of(value, saga)
  if value == saga then return "saga" end
  if hand_service.is_service(value) and value.is_plain then
    return ("saga.service %q"):format(value.name)
  end
  for name, part in pairs(saga) do
    if value == part then return "saga." .. name end
  end
end

---@param declared TypedSaga
---@param globals table
---@param saga table
---@return string bundle
function typed.bundle(declared, globals, saga)
  local expression = declared.text
    or exit.usage("saga '%s' must be typed as one piece: saga \"name\" { ... }", declared.name)
  local prelude, seen = { 'local saga = require "saga";' }, { saga = true }
  for name in expression:gmatch "[%a_][%w_]*" do
    local is_standard = STANDARD:find("%s" .. name .. "%s") and rawget(globals, name) == nil
    if not seen[name] and not is_standard and is_free(expression, name) then
      local definition = definition_of(globals[name], saga)
        or exit.usage(
          "saga '%s' uses '%s' from outside its own text, which is all that is stored; define it inside",
          declared.name,
          name
        )
      prelude[#prelude + 1] = ("local %s = %s;"):format(name, definition)
    end
    seen[name] = true
  end
  return json.encode {
    main = FILE,
    files = { [FILE] = ("%s return %s\n"):format(table.concat(prelude, " "), expression) },
  }
end

---@param value any
---@return boolean
function typed.is_saga(value) return getmetatable(value) == Saga end

---@param client Session
---@return table
function typed.saga_module(client)
  local saga = options.merge((require "saga"))
  function saga.service(name, settings) return hand_service.new(client, name, settings) end
  return setmetatable(saga, {
    __call = function(_, name)
      local declare = nodes.saga(name)
      return function(given)
        declare(given) -- for its errors
        typed.newest[name] =
          setmetatable({ name = name, text = find_declaration(evaluator.text, name) }, Saga)
        return typed.newest[name]
      end
    end,
    __index = getmetatable(require "saga").__index,
  })
end

return typed

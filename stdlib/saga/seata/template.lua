-- Compiles a state's expressions and templates. One that is not supported is refused at its site.

local expression = require "saga.seata.expression"
local options = require "skald.options"
local saga = require "saga"

local template = {}

---@class seata.Evaluation what a template needs besides its root, and what it leaves
---@field sequence fun(evaluation: seata.Evaluation): string
---@field text string? the expression that is being evaluated, for an error

---@alias seata.Template fun(root: any, evaluation: seata.Evaluation): any

---@param text string with no prefix
---@param site Site
---@param written string
---@return seata.Template
local function compile_expression(text, site, written)
  local compiled, evaluate = pcall(expression.compile, text)
  if not compiled then
    options.refuse(
      site,
      "has the expression '%s': %s",
      written,
      type(evaluate) == "table" and evaluate.fault or evaluate
    )
  end
  return function(root, evaluation)
    evaluation.text = written
    return evaluate(root)
  end
end

---Of a Choice, a Status or a loop.
---@type Checker
function template.condition(written, site)
  return compile_expression((options.string(written, site):gsub("^%$%.", "")), site, written)
end

---@param written string
---@param site Site
---@return seata.Template
local function compile_text(written, site)
  if written:find "^%$%." then return compile_expression(written:sub(3), site, written) end
  if not written:find "^%$Sequence%." then
    options.refuse(site, "has the expression '%s': one begins with '$.' or '$Sequence.'", written)
  end
  return function(_, evaluation)
    evaluation.text = written
    return evaluation:sequence()
  end
end

local compile

---@param written table
---@param site Site
---@param is_list boolean
---@return seata.Template
local function compile_container(written, site, is_list)
  local keys, parts, null = {}, {}, saga.null
  local each = is_list and options.list_of or options.map_of
  each(function(value, inner)
    keys[#keys + 1], parts[#keys + 1] = inner.key, compile(value, site)
  end)(written, site)
  return function(root, evaluation)
    local filled = is_list and not keys[1] and saga.array() or {}
    for i = 1, #keys do
      local value = parts[i](root, evaluation)
      if value == nil and is_list then value = null end
      filled[keys[i]] = value
    end
    return filled
  end
end

---In a map, what comes out null is left out.
---@param written any
---@param site Site
---@return seata.Template
function compile(written, site)
  local kind = saga.json.type(written)
  if kind == "array" or kind == "object" then
    return compile_container(written, site, kind == "array")
  end
  if kind == "string" and written:find "^%$" then return compile_text(written, site) end
  if kind == "null" then written = nil end
  return function() return written end
end

template.compile = compile

return template

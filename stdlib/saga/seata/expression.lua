-- Compiles an expression in Spring's language to a function of its root. docs/seata.md lists the forms.
-- What does not parse raises a seata.Fault, and so does what cannot be evaluated.

local saga = require "saga"
local values = require "saga.seata.values"

local expression = {}

local MAX_DEPTH = 60

---`this` is the root, or inside a selection the item.
---@alias seata.Evaluator fun(this: any, root: any): any

---@class seata.Parser
---@field text string
---@field at integer
---@field depth integer
local Parser = {}
Parser.__index = Parser

local NAME = "[%a_$\128-\255][%w_$\128-\255]*"

---Takes what the pattern matches next, after any spaces.
---@param pattern string
---@return string?
function Parser:take(pattern)
  local found, ends = self.text:match("^%s*(" .. pattern .. ")()", self.at)
  self.at = ends or self.at
  return found
end

---@param wanted string
function Parser:refuse(wanted)
  local rest = self.text:match("^%s*(.*)", self.at)
  values.fail("expected %s at %s", wanted, rest == "" and "its end" or "'" .. rest .. "'")
end

---@param mark string
function Parser:expect(mark)
  if not self:take("%" .. mark) then self:refuse("'" .. mark .. "'") end
end

---@param spellings table<string, string> the operators by mark or word
---@return string?
function Parser:take_operator(spellings)
  local from = self.at
  local found = self:take "[<>=!]="
    or self:take "&&"
    or self:take "||"
    or self:take(NAME)
    or self:take "%p"
  local operator = found and spellings[found:lower()]
  self.at = operator and self.at or from
  return operator
end

---@param value any
---@return seata.Evaluator
local function constant(value)
  return function() return value end
end

---@param closing string
---@return seata.Evaluator[]
function Parser:list(closing)
  local items = {}
  while not self:take("%" .. closing) do
    if items[1] then self:expect "," end
    items[#items + 1] = self:whole()
  end
  return items
end

-- What follows a value

---@alias seata.Link fun(value: any, this: any, root: any): any

---@param name string
---@return seata.Link
local function member(name)
  local read = values.member
  return function(value) return read(value, name) end
end

---A bare word is a map's key, and an expression for a list.
---@return seata.Link
function Parser:index()
  local word = self.text:match("^%s*(" .. NAME .. ")%s*%]", self.at)
  local key = self:whole()
  self:expect "]"
  return function(value, this, root)
    if word and type(value) == "table" and value[1] == nil then
      return values.present(value[word])
    end
    return values.item(value, key(this, root))
  end
end

---@param mark "?"|"^"|"$"|"!" all that match, the first, the last, or a projection
---@return seata.Link
function Parser:selection(mark)
  local each = self:whole()
  self:expect "]"
  return function(list, _, root)
    if saga.json.type(list) ~= "array" then
      values.fail "only a list can be filtered or projected"
    end
    local found = saga.array()
    for _, item in ipairs(list) do
      local value = each(values.present(item), root)
      if mark == "!" then
        found[#found + 1] = value == nil and saga.null or value
      elseif values.truth(value) then
        found[#found + 1] = item
      end
    end
    if mark == "?" or mark == "!" then return found end
    return values.present(found[mark == "^" and 1 or #found])
  end
end

---@param name string
---@return seata.Link
function Parser:member_or_method(name)
  if not self:take "%(" then return member(name) end
  local arguments, method = self:list ")", values.METHODS[name]
  local initial, rest = name:match "^get(%u)(.*)$"
  if not initial then
    initial, rest = name:match "^is(%u)(.*)$"
  end
  if not method and initial and not arguments[1] then return member(initial:lower() .. rest) end
  if not method or arguments[2] then values.fail("the method %s() is not supported", name) end
  local argument = arguments[1] or constant(nil)
  return function(value, this, root)
    if value == nil then values.fail("cannot call %s() on null", name) end
    return method(value, argument(this, root))
  end
end

---@return seata.Link?
function Parser:link()
  if self:take "%[" then return self:index() end
  local dot = self:take "%??%."
  if not dot then return nil end
  local mark = self:take "[?^$!]%["
  local link = mark and self:selection(mark:sub(1, 1))
    or self:take "%[" and self:index()
    or self:member_or_method(self:take(NAME) or self:refuse "a name")
  if dot == "." then return link end
  return function(value, this, root)
    if value ~= nil then return link(value, this, root) end
  end
end

-- Values

local WORDS = { ["true"] = constant(true), ["false"] = constant(false), null = constant(nil) }
local VARIABLES =
  { ["#root"] = function(_, root) return root end, ["#this"] = function(this) return this end }

---@return seata.Evaluator?
function Parser:number()
  local digits = self:take "%d+%.%d+" or self:take "%d+"
  if not digits then return nil end
  local exponent = self.text:match("^[eE][+-]?%d+", self.at) or ""
  local suffix = self.text:match("^[LlFfDd]?", self.at + #exponent)
  self.at = self.at + #exponent + #suffix
  local value = saga.json.decode(digits:gsub("^0+(%d)", "%1") .. exponent)
  return constant(suffix:find "[FfDd]" and values.number(value) + 0.0 or value)
end

---A quote inside is doubled.
---@return seata.Evaluator?
function Parser:string()
  local quote, parts = self:take "['\"]", {}
  if not quote then return nil end
  repeat
    local part, ends = self.text:match("^(.-)" .. quote .. "()", self.at)
    if not part then self:refuse("a closing " .. quote) end
    local is_doubled = self.text:sub(ends, ends) == quote
    parts[#parts + 1], self.at = part, is_doubled and ends + 1 or ends
  until not is_doubled
  return constant(table.concat(parts, quote))
end

---@return seata.Evaluator
function Parser:inline_list()
  local items = self:list "}"
  return function(this, root)
    local list = saga.array()
    for i, item in ipairs(items) do
      local value = item(this, root)
      list[i] = value == nil and saga.null or values.whole(value)
    end
    return list
  end
end

---@return seata.Evaluator
function Parser:first()
  if self:take "%(" then
    local inner = self:whole()
    self:expect ")"
    return inner
  end
  if self:take "{" then return self:inline_list() end
  local variable = self:take("#" .. NAME)
  if variable then
    return VARIABLES[variable] or values.fail("there is no variable %s", variable)
  end
  if self:take "T%s*%(" or self:take "new%s" or self:take "[@&]" then
    values.fail "Java's types and beans are not supported"
  end
  local literal = self:number() or self:string()
  local name = not literal and self:take(NAME)
  if literal or name and WORDS[name:lower()] then return literal or WORDS[name:lower()] end
  local link = name and self:member_or_method(name)
    or self:take "%[" and self:index()
    or self:refuse "a value"
  return function(this, root) return link(this, this, root) end
end

---@return seata.Evaluator
function Parser:chain()
  local evaluate = self:first()
  for link in self.link, self do
    local before = evaluate
    evaluate = function(this, root) return link(before(this, root), this, root) end
  end
  return evaluate
end

-- Operators

local PREFIXES = { ["!"] = "not", ["not"] = "not", ["-"] = "-", ["+"] = "+" }

---@return seata.Evaluator
function Parser:unary()
  self.depth = self.depth + 1
  if self.depth > MAX_DEPTH then values.fail("it is nested more than %d deep", MAX_DEPTH) end
  local prefix = self:take_operator(PREFIXES)
  local operand = prefix and self:unary() or self:chain()
  self.depth = self.depth - 1
  if not prefix then return operand end
  return function(this, root)
    local value = operand(this, root)
    if prefix == "not" then return not values.truth(value) end
    return prefix == "-" and -values.number(value) or values.number(value)
  end
end

---Loosest first.
local LEVELS = {
  { ["||"] = "or", ["or"] = "or" },
  { ["&&"] = "and", ["and"] = "and" },
  { eq = "==", ne = "!=", lt = "<", le = "<=", gt = ">", ge = ">=" },
  { ["+"] = "+", ["-"] = "-" },
  { ["*"] = "*", ["/"] = "/", ["%"] = "%", div = "/", mod = "%" },
}
for _, mark in ipairs { "==", "!=", "<", "<=", ">", ">=" } do
  LEVELS[3][mark] = mark
end

---@param operator string
---@param left seata.Evaluator
---@param right seata.Evaluator
---@return seata.Evaluator
local function combine(operator, left, right)
  local apply, decisive = values.OPERATORS[operator], operator == "or"
  if apply then
    return function(this, root) return apply((left(this, root)), (right(this, root))) end
  end
  return function(this, root)
    if values.truth((left(this, root))) == decisive then return decisive end
    return values.truth((right(this, root)))
  end
end

---@param level integer
---@return seata.Evaluator
function Parser:binary(level)
  if not LEVELS[level] then return self:unary() end
  local left = self:binary(level + 1)
  while true do
    local operator = self:take_operator(LEVELS[level])
    if not operator then return left end
    left = combine(operator, left, self:binary(level + 1))
  end
end

---@return seata.Evaluator
function Parser:whole()
  local condition = self:binary(1)
  if self:take "%?:" then
    local otherwise = self:whole()
    return function(this, root)
      local value = condition(this, root)
      if value ~= nil and value ~= "" then return value end
      return otherwise(this, root)
    end
  end
  if not self:take "%?" then return condition end
  local yes = self:whole()
  self:expect ":"
  local no = self:whole()
  return function(this, root)
    return (values.truth((condition(this, root))) and yes or no)(this, root)
  end
end

---@param text string
---@return fun(root: any): any
function expression.compile(text)
  local variable, null = text:match "^%[([%a_][%w_]*)%]$", saga.null
  if text == "#root" then return values.whole end
  local parser = setmetatable({ text = text, at = 1, depth = 0 }, Parser)
  local evaluate = parser:whole()
  if text:find("%S", parser.at) then parser:refuse "an operator" end
  local function in_general(root) return values.whole((evaluate(root, root))) end
  if not variable then return in_general end
  return function(root) -- the commonest by far
    local value = type(root) == "table" and root[variable]
    if value and value ~= null then return value end
    return in_general(root)
  end
end

return expression

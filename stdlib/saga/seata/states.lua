-- Reads the states of a machine: first where each leads, and then, if it can be reached, what it does.
-- As in Seata, a key that is not known is passed over.

local exceptions = require "saga.seata.exceptions"
local options = require "skald.options"
local saga = require "saga"
local template = require "saga.seata.template"

local states = {}

---@class seata.Catch
---@field classes string[]
---@field to string

---@class seata.RetryRule
---@field classes string[]? none means the network's
---@field most integer
---@field wait fun(retries: integer): number seconds

---@class seata.StatusRule
---@field class string?
---@field holds seata.Template?
---@field status "SU"|"FA"|"UN"

---@class seata.State
---@field name string
---@field type string
---@field site Site
---@field written table
---@field next string?
---@field default string?
---@field choices { to: string, written: string, holds: seata.Template? }[]
---@field catches seata.Catch[]
---@field compensation string?
---@field is_update boolean?
---@field is_async boolean?
---@field is_undone_in_place boolean? its compensation is its step's compensator
---@field input seata.Template?
---@field outputs { name: string, value: seata.Template }[]?
---@field rules seata.StatusRule[]?
---@field retries seata.RetryRule[]?
---@field loop seata.LoopRules?
---@field service string?
---@field method string?
---@field node string? the name of its step in the saga
---@field child string? a machine's name
---@field script? fun(variables: table): any
---@field error_code string?
---@field message string?

---@class seata.LoopRules
---@field collection seata.Template
---@field parallel integer
---@field element string
---@field index string
---@field is_complete seata.Template?

local TYPES = {}
for name in
  ([[ServiceTask Choice CompensationTrigger Succeed Fail SubStateMachine CompensateSubMachine ScriptTask]]):gmatch "%S+"
do
  TYPES[name] = true
end

local NETWORK = { exceptions.CONNECT, exceptions.READ_TIMEOUT }

---Designers write a field that is not set as null or empty.
---@param owner table
---@param site Site
---@param name string
---@param check Checker
---@return any
local function field(owner, site, name, check)
  local value = owner[name]
  if
    value == nil
    or value == saga.null
    or value == ""
    or type(value) == "table" and next(value) == nil
  then
    return nil
  end
  return check(value, options.inside(site, name))
end

---@param owner table
---@param site Site
---@param name string
---@param check Checker
---@return any
local function required(owner, site, name, check)
  return field(owner, site, name, check) or options.refuse(site, "has no %s", name)
end

states.field, states.required = field, required

local list_of_names = options.list_of(options.string)

---@param read fun(entry: table, site: Site): any
---@return Checker
local function list_of_maps(read)
  return options.list_of(function(entry, site) return read(options.table(entry, site), site) end)
end

-- Where a state leads

local read_choices = list_of_maps(
  function(choice, site)
    return {
      to = required(choice, site, "Next", options.string),
      written = required(choice, site, "Expression", options.string),
    }
  end
)

local read_catches = list_of_maps(
  function(catch, site)
    return {
      to = required(catch, site, "Next", options.string),
      classes = field(catch, site, "Exceptions", list_of_names) or {},
    }
  end
)

---A Retry rule's Next is a Catch, which goes before the others.
---@param written table
---@param site Site
---@return seata.Catch[]
local function catches_of(written, site)
  local catches = {}
  field(
    written,
    site,
    "Retry",
    list_of_maps(function(rule, inner)
      local to = field(rule, inner, "Next", options.string)
      catches[#catches + 1] = to
        and { to = to, classes = field(rule, inner, "Exceptions", list_of_names) or NETWORK }
    end)
  )
  local own = field(written, site, "Catch", read_catches) or {}
  return table.move(own, 1, #own, #catches + 1, catches)
end

---@param name string
---@param written any
---@param site Site
---@return seata.State
function states.outline(name, written, site)
  local kind = required(options.table(written, site), site, "Type", options.one_of(TYPES))
  local is_choice, is_end = kind == "Choice", kind == "Succeed" or kind == "Fail"
  local is_task = kind == "ServiceTask" or kind == "SubStateMachine"
  return {
    name = name,
    type = kind,
    site = site,
    written = written,
    next = not is_end and field(written, site, "Next", options.string) or nil,
    default = is_choice and field(written, site, "Default", options.string) or nil,
    choices = is_choice and field(written, site, "Choices", read_choices) or {},
    catches = not is_end and catches_of(written, site) or {},
    compensation = is_task and field(written, site, "CompensateState", options.string) or nil,
    child = kind == "SubStateMachine"
        and required(written, site, "StateMachineName", options.string)
      or nil,
  }
end

---@param state seata.State
---@return { to: string, label: string? }[] # all but its compensation
function states.routes(state)
  local routes = {}
  for _, choice in ipairs(state.choices) do
    routes[#routes + 1] = { to = choice.to, label = choice.written }
  end
  routes[#routes + 1] = state.default and { to = state.default, label = "otherwise" }
  routes[#routes + 1] = state.next and { to = state.next }
  for _, catch in ipairs(state.catches) do
    routes[#routes + 1] = { to = catch.to, label = "catch " .. table.concat(catch.classes, ", ") }
  end
  return routes
end

---@param state seata.State
---@return string[] # of the exceptions that its rules name
function states.classes(state)
  local classes = {}
  for _, rules in ipairs { state.catches, state.retries or {}, state.rules or {} } do
    for _, rule in ipairs(rules) do
      local own = rule.classes or { rule.class }
      table.move(own, 1, #own, #classes + 1, classes)
    end
  end
  return classes
end

-- What a state does

---@param low number
---@return Checker
local function number_from(low)
  return function(value, site)
    local number = (type(value) == "number" or type(value) == "string") and tonumber(value)
    return number and number >= low and number
      or options.expected(site, ("a number from %d"):format(low), value)
  end
end

---@type Checker
local function read_waits(value, site)
  return options.list_of(options.duration)(type(value) == "table" and value or { value }, site)
end

local read_retries = list_of_maps(function(rule, site)
  local waits = field(rule, site, "Interval", read_waits)
  local interval = field(rule, site, "IntervalSeconds", number_from(0)) or 0
  local rate = field(rule, site, "BackoffRate", number_from(0)) or 0
  return {
    classes = field(rule, site, "Exceptions", list_of_names),
    most = (rule.Next and field or required)(rule, site, "MaxAttempts", number_from(0)) or 0,
    wait = function(retries)
      if waits then return waits[math.min(retries + 1, #waits)] / 1000 end
      return retries == 0 and interval or interval * rate * retries
    end,
  }
end)

local check_status = options.one_of { SU = true, FA = true, UN = true }

---@param orders table<table, string[]>
---@return Checker
local function status_reader(orders)
  return function(written, site)
    local rules = {}
    for i, condition in
      ipairs(orders[written] or options.expected(site, "a map of conditions", written))
    do
      local class = condition:match "^%$[Ee]xception{%s*(%S+)%s*}$"
      rules[i] = {
        class = class,
        holds = not class and template.condition(condition, site) or nil,
        status = check_status(written[condition], site),
      }
    end
    return rules
  end
end

---@type Checker
local function read_outputs(written, site)
  local outputs = {}
  options.map_of(
    function(value, inner)
      outputs[#outputs + 1] = { name = inner.key, value = template.compile(value, inner) }
    end
  )(written, site)
  return outputs
end

---@type Checker
local function read_loop(written, site)
  local collection = field(options.table(written, site), site, "Collection", template.compile)
  return collection
    and {
      collection = collection,
      parallel = required(written, site, "Parallel", number_from(1)),
      element = field(written, site, "ElementVariableName", options.string) or "loopElement",
      index = field(written, site, "ElementIndexName", options.string) or "loopCounter",
      is_complete = field(written, site, "CompletionCondition", template.condition),
    }
end

---ParameterTypes says how many arguments the method takes.
---@param state seata.State
---@return seata.Template
local function read_input(state)
  local written, site = state.written, state.site
  local given = field(written, site, "Input", options.list_of(options.any)) or {}
  local types, arguments =
    state.type == "ServiceTask" and field(written, site, "ParameterTypes", list_of_names),
    saga.array()
  for i = 1, types and #types or #given do
    arguments[i] = given[i] == nil and saga.null or given[i]
  end
  return template.compile(arguments, options.inside(site, "Input"))
end

---@type Checker
local function as_text(value) return tostring(value) end

---@param state seata.State
---@param orders table<table, string[]> the keys of each map in its file
function states.complete(state, orders)
  local written, site = state.written, state.site
  for _, choice in ipairs(state.choices) do
    choice.holds = template.condition(choice.written, options.inside(site, "Choices"))
  end
  state.error_code, state.message =
    field(written, site, "ErrorCode", as_text), field(written, site, "Message", as_text)
  if not (state.type:find "Task$" or state.type:find "Machine$") then return end
  state.input, state.outputs = read_input(state), field(written, site, "Output", read_outputs)
  if state.type == "ScriptTask" then return end
  state.rules = field(written, site, "Status", status_reader(orders))
  state.loop = field(written, site, "Loop", read_loop)
  state.is_update = written.IsForUpdate == true or state.compensation ~= nil or state.child ~= nil
  if state.type ~= "ServiceTask" then return end
  state.service = required(written, site, "ServiceName", options.string)
  state.method = required(written, site, "ServiceMethod", options.string)
  state.retries, state.is_async =
    field(written, site, "Retry", read_retries), written.IsAsync == true
end

return states

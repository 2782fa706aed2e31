-- The declaration of a hook, and what its `handle` may answer. docs/hooks.md explains both.

local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local reply = require "saga.reply"

local hook = {}

---@class saga.Hook
---@field name string
---@field service string? whose secrets it gets
---@field starts table<string, boolean> by saga
---@field handle fun(request: table): table?
local Hook = {}

---@param value any
---@return boolean
function hook.is_hook(value) return getmetatable(value) == Hook end

local check_declaration = options.record {
  service = options.string,
  starts = options.list_of(options.string),
  handle = options.fn,
}

---@param name string
---@return fun(given: table): saga.Hook
function hook.declare(name)
  local site = options.declaration("hook", name, "[=/]")
  return function(given)
    local checked, starts = check_declaration(given, site), {}
    if not checked.handle then options.refuse(site, "needs a `handle`") end
    for _, saga in ipairs(checked.starts or {}) do
      starts[saga] = true
    end
    return setmetatable(options.merge(checked, { name = name, starts = starts }), Hook)
  end
end

---@type Checker
local function identifier(value, site)
  return options.as_identifier(value) or options.refuse(site, "must be %s", options.IDENTIFIER_RULE)
end

local check_late = options.record { start = options.string, key = identifier, input = json.encode }

---@class saga.HookAnswer
---@field run string?
---@field saga string?
---@field key string?
---@field signal string?
---@field step string?
---@field payload string? JSON
---@field late false|{ start: string, key: string?, input: string? }|nil
---@field start string?
---@field input string? JSON
---@field id string?
---@field reply any

local check_fields = options.record {
  run = identifier,
  saga = options.string,
  key = identifier,
  signal = identifier,
  step = options.string,
  payload = json.encode,
  late = function(value, site) return value ~= false and check_late(value, site) end,
  start = options.string,
  input = json.encode,
  id = identifier,
  reply = options.any,
}

local SITE = { label = "the hook's answer" }

---@param declared saga.Hook
---@param saga string?
local function check_start(declared, saga)
  if not saga then options.refuse(SITE, "has a `late` with no saga to `start`") end
  if declared.starts[saga] then return end
  options.refuse(
    SITE,
    "starts '%s', which the hook's `starts` does not list%s",
    saga,
    names.hint(saga, declared.starts)
  )
end

---@param answer saga.HookAnswer
---@param why string
---@param ... string
local function forbid(answer, why, ...)
  for _, name in ipairs { ... } do
    if answer[name] ~= nil then options.refuse(SITE, "has `%s`, %s", name, why) end
  end
end

---@param declared saga.Hook
---@param given any
---@return saga.HookAnswer
function hook.check_answer(declared, given)
  local answer =
    check_fields(given == nil and {} or reply.is_reply(given) and { reply = given } or given, SITE)
  if answer.signal then
    forbid(answer, "and a `signal` too", "start", "input")
    if not (answer.run or answer.saga and answer.key) then
      options.refuse(SITE, "has a signal but no run: give `run`, or `saga` and `key`")
    end
    if answer.late then check_start(declared, answer.late.start) end
  elseif answer.start then
    forbid(answer, "which is for a signal", "run", "saga", "payload", "step", "late")
    check_start(declared, answer.start)
  else
    forbid(
      answer,
      "but neither a `signal` nor a `start`",
      "run",
      "saga",
      "key",
      "payload",
      "step",
      "late",
      "input"
    )
  end
  return answer
end

return hook

-- The `ctx` of one attempt. Each field is decoded from stored JSON when it is first read, so a
-- function sees the same data whether or not the engine has restarted, and changes nothing shared.

local attempt = require "skald.attempt"
local json = require "skald.json"
local lazy = require "saga.lazy"
local log_line = require "saga.log_line"
local names = require "skald.names"
local options = require "skald.options"
local results = require "saga.results"
local url = require "skald.url"

local context = {}

---@alias saga.RunFailure { step: string?, kind: string, code: string?, message: string? }

---@class saga.Context
---@field id string
---@field key string?
---@field input any
---@field results table<string, any>
---@field failures table<string, saga.RunFailure>
---@field signals table<string, string>
---@field failure saga.RunFailure?
---@field item any
---@field index integer?
---@field visit integer?
---@field argument any
---@field argument_json string?
---@field parent string?
---@field operator any
---@field path string
---@field signal any
---@field callback_url string
---@field hook_url fun(ctx: saga.Context, name: string): string
---@field attempt integer
---@field started_at string
---@field uuid fun(ctx: saga.Context, label: string): string
---@field label fun(ctx: saga.Context, name: string, value: string|integer) to find the run by
---@field log fun(ctx: saga.Context, ...: any)

---@return any
local function input()
  local stored = attempt.fact "input"
  if stored ~= true and stored:byte() == 123 then -- "{"
    local _, phase = attempt.position()
    if phase == "action" or phase == "compensate" then return lazy.record(stored) end
  end
  return results.decode(stored, "")
end

---@param of_each boolean
---@return any
local function input_of_visit(of_each)
  local _, stored = attempt.visit(of_each)
  return stored and (json.decode(stored))
end

---@param ctx any
---@param method string
local function check_colon(ctx, method)
  if type(ctx) ~= "table" then
    error(("call it with a colon, as in ctx:%s(...)"):format(method), 0)
  end
end

---@param ctx saga.Context
---@param label string?
---@return string
local function uuid(ctx, label)
  check_colon(ctx, "uuid")
  return attempt.uuid(label or "")
end

---@param ctx saga.Context
---@param ... any
local function log(ctx, ...)
  check_colon(ctx, "log")
  attempt.log(log_line(...))
end

---@param ctx saga.Context
---@param name string
---@param value string|integer
local function label(ctx, name, value)
  check_colon(ctx, "label")
  if type(name) ~= "string" or #name > 128 or not name:find "^[^%c=]+$" or not utf8.len(name) then
    error("a label's name is 1 to 128 bytes of text, with no '=' or control character", 0)
  end
  local words = options.as_identifier(value)
    or error(("the label '%s' needs %s"):format(name, options.IDENTIFIER_RULE), 0)
  attempt.label(name, words)
end

---@param ctx saga.Context
---@param name string
---@return string
local function hook_url(ctx, name)
  check_colon(ctx, "hook_url")
  if type(name) ~= "string" then error("ctx:hook_url needs the name of a hook", 0) end
  return attempt.fact "address" .. "/hooks/" .. url.escape(name)
end

---@param plan saga.Plan
---@return fun(): saga.Context
function context.maker(plan)
  ---@param read fun(entry: saga.Entry): any
  ---@return fun(): table
  local function by_name(read)
    local class = results.class(plan, read)
    return function() return setmetatable({}, class) end
  end

  ---@type table<string, fun(name: string): any>
  local FIELDS = {
    id = attempt.fact,
    key = attempt.fact,
    attempt = attempt.fact,
    started_at = attempt.fact,
    parent = attempt.fact,
    input = input,
    results = by_name(results.of),
    failures = by_name(results.failure_of),
    signals = by_name(results.signal_of),
    operator = function() return (json.decode(attempt.fact "operator" or "")) end,
    failure = function() return results.as_failure(attempt.failure()) end,
    index = function() return (attempt.visit(true)) end,
    item = function() return input_of_visit(true) end,
    visit = function() return (attempt.visit(false)) end,
    argument_json = function() return (select(2, attempt.visit(false))) end,
    argument = function() return input_of_visit(false) end,
    signal = function() return (json.decode(attempt.fact "signal" or "")) end,
    path = attempt.fact,
    callback_url = attempt.callback_url,
    hook_url = function() return hook_url end,
    uuid = function() return uuid end,
    log = function() return log end,
    label = function() return label end,
  }

  local Context = {}
  function Context.__index(ctx, name)
    local read = FIELDS[name]
    if not read then
      error(("ctx.%s does not exist%s"):format(name, names.hint(name, FIELDS)), 2)
    end
    local value = read(name)
    ctx[name] = value
    return value
  end
  function Context.__materialize()
    error("ctx is not data; use one of its fields, such as ctx.input", 0)
  end

  return function() return setmetatable({}, Context) end
end

return context

-- The module that scripts require. It only gathers the public names; docs/sagas.md explains them.

local failure = require "saga.failure"
local json = require "skald.json"
local nodes = require "saga.nodes"

---@class saga
---@overload fun(name: string): fun(options: saga.SagaOptions): saga.Node
local saga = {
  step = nodes.step,
  sequence = nodes.sequence,
  parallel = nodes.parallel,
  each = nodes.each,
  choice = nodes.choice,
  machine = nodes.machine,
  child = nodes.child,
  sleep = nodes.sleep,
  wait = nodes.wait,
  service = require("saga.service").declare,
  reject = failure.reject,
  conflict = failure.conflict,
  pending = require("saga.pending").declare,
  reply = require("saga.reply").new,
  crypto = require "skald.crypto",
  json = { encode = json.encode, decode = json.decode, type = json.type },
  form = { encode = require("saga.request").encode_form, decode = require("skald.url").parse_query },
  array = json.array,
  null = json.null,
}

---@param name string
---@return fun(options: table): saga.Participant
function saga.participant(name) return require("saga.participant").declare(name) end

---@param name string
---@return fun(options: table): saga.Hook
function saga.hook(name) return require("saga.hook").declare(name) end

setmetatable(saga --[[@as table]], {
  __call = function(_, name) return nodes.saga(name) end,
  __index = function(_, name)
    error(("saga.%s does not exist%s"):format(name, require("skald.names").hint(name, saga)), 2)
  end,
})

return saga

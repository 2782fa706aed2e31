-- The sandbox entry for one version of a saga: loads it, checks inputs and runs its functions.

local attempt = require "skald.attempt"
local bundle = require "skald.sandbox.bundle"
local context = require "saga.context"
local environment = require "skald.sandbox.environment"
local failure = require "saga.failure"
local json = require "skald.json"
local limits = require "skald.limits"
local log_line = require "saga.log_line"
local names = require "skald.names"
local nodes = require "saga.nodes"
local results = require "saga.results"
local secrets = require "skald.secrets"
local service = require "saga.service"
local source = require "skald.source"
local text = require "skald.text"

local entry = {}

---@type saga.Plan, fun(): saga.Context
local plan, new_context

---@type table<string, table> by name: the bundles of the sagas that its own bundle brings along
local family = {}

---@type integer? the engine's time, while the script loads
local loading_at

function environment.now()
  return attempt.position() and attempt.fact "now" or loading_at or text.now()
end

---@type Snapshot?
local snapshot

---For a simulation, before any run in this state and again before each trial.
---@param seed string
function entry.seed(seed)
  math.randomseed(math.tointeger(seed))
  require("saga.cache").clear_all()
  require("saga.lazy").forget_all()
  require("saga.steering").forget_all()
  snapshot = snapshot or require("skald.sandbox.residue").take(plan.entries[0].node)
end

---@return string?
function entry.residue() return require("skald.sandbox.residue").find(snapshot) end

-- A script is loaded more than once, and at times that mean nothing to its author.
---@param ... any
local function print_to_journal(...)
  if attempt.position() then attempt.log(log_line(...)) end
end

---@param root any
---@param file string
---@return string name
---@return string services NUL-terminated names
---@return string children likewise, leaving out those that it brings
local function adopt(root, file)
  if not nodes.is_node(root) or root.kind ~= "saga" then
    local _, lines = source.files[file]:gsub("\n.", "")
    local message = 'the file must end by returning a saga, as in: return saga "name" { ... }'
    error(source.at({ file = file, line = lines + 1 }, message), 0)
  end
  plan = require("saga.plan").compile(root)
  new_context = context.maker(plan)
  local children = {}
  for _, name in ipairs(names.sorted(plan.sagas)) do
    children[#children + 1] = not family[name] and name or nil
  end
  return root.name, names.entries(names.sorted(service.declared)), names.entries(children)
end

---@param folder string
---@param file string
---@param machines string? see bundle.gather
---@return string bundle
---@return string name
---@return string services
---@return string children
function entry.gather(folder, file, machines)
  local root, gathered = bundle.gather(folder, file, print_to_journal, machines)
  return gathered, adopt(root, file)
end

---@param stored string
---@param now string?
---@return string descriptions
---@return string name
---@return string services
---@return string children
function entry.load(stored, now)
  loading_at = now and math.tointeger(now)
  local root, main, brought = bundle.run(stored, print_to_journal)
  family, loading_at = brought or {}, nil
  local name, services, children = adopt(root, main)
  return json.encode(plan.descriptions), name, services, children
end

---A child that is brought along brings the same family, for its own children.
---@param name string
---@return string?
function entry.bundle_of_child(name)
  local own = family[name]
  return own and json.encode { main = own.main, files = own.files, sagas = family }
end

---@return string
function entry.shape() return json.encode(require "saga.shape"(plan)) end

---@return table<string, function>
local function judges()
  local own = plan.entries[0].node.options
  return {
    invariant = own.invariant,
    compensated = own.compare and own.compare.compensated,
    completed = own.compare and own.compare.completed,
  }
end

---@return string # JSON: its examples and canned replies, and where each of its judges is written
function entry.proofs()
  local own, places = plan.entries[0].node.options, {}
  for name, fn in pairs(judges()) do
    places[name] = source.start_of(fn) or plan.entries[0].node.site.place
  end
  return json.encode { examples = own.examples, canned = own.canned, judges = places }
end

---@param name "invariant"|"compensated"|"completed"
---@param arguments string a JSON list
---@return string? objection
function entry.judge(name, arguments)
  return require("saga.proofs").objection(judges()[name](table.unpack((json.decode(arguments)))))
end

---@return string # a JSON list of { file, line, message }
function entry.lint() return json.encode(require "skald.sandbox.lint"(plan)) end

---@param given string?
---@return string? canonical nil if it is not JSON
---@return string? problem
function entry.check_input(given)
  if given and #given > limits.body then
    error(("it is past the size limit of %d bytes"):format(limits.body), 0)
  end
  local input, problem = json.decode((given or "") == "" and "{}" or given)
  if problem then return nil, "the input is not valid JSON: " .. problem end
  local check, path = plan.entries[0].node.options.input, nil
  if check then
    problem, path = check(input)
  end
  return json.encode(input), problem and ("input%s %s"):format(path, problem)
end

---Any wait that lists the signal may consume it, so it must suit them all.
---@param name string
---@param payload string JSON
---@return string? problem
function entry.check_signal(name, payload)
  local known = {}
  for index = 1, #plan.descriptions - 1 do
    local node = plan.entries[index].node
    for _, each in ipairs(node.kind == "wait" and require("saga.plan").signals_of(node) or {}) do
      known[each] = true
      if each == name and node.options.input then
        local problem, path = node.options.input((json.decode(payload)))
        if problem then return ("payload%s %s"):format(path, problem) end
      end
    end
  end
  if not known[name] then require("saga.pending").add_signals(known) end
  if known[name] then return nil end
  return text.mend(
    ("the saga never waits for a signal '%s'%s"):format(
      name:sub(1, 255),
      names.hint(name:sub(1, 255), known)
    )
  )
end

-- These are asked at any node.
local OF_THE_SAGA = { listener = true, preview = true }

---@return saga.Entry? # nil outside an attempt
---@return string phase or question
---@return function
local function position()
  local index, phase = attempt.position()
  local current = plan and plan.entries[OF_THE_SAGA[phase] and 0 or index]
  return current, phase, current and current.functions[phase]
end

local PHASES = { action = true, probe = true, compensate = true, confirm = true }

---@return string|integer|nil result JSON, or the answer to a question
function entry.attempt()
  local current, phase, fn = position()
  if not PHASES[phase] then return fn(new_context()) end
  local result
  if phase == "compensate" or phase == "confirm" then
    result = fn(new_context(), results.of(current))
  else
    result = fn(new_context())
  end
  if phase == "probe" and (not result or result == json.null) then return nil end
  return result ~= nil and json.encode(result) or nil
end

---@param value any
---@return string
local function clipped(value) return failure.clipped(secrets.conceal(tostring(value))) end

---@param value any
---@param thread thread
---@return string message
---@return string? kind
---@return string? code
---@return string? detail
---@return integer? retry_after
function entry.explain(value, thread)
  local current, _, fn = position()
  if not current then return source.report(value, thread) end
  local evidence = failure.evidence(value)
  if evidence then
    local detail = evidence.detail and json.encode(evidence.detail)
    return clipped(value.message), value.kind, clipped(value.code), detail, evidence.retry_after
  end
  local start = source.start_of(fn) or current.node.site.place
  local message, traceback = source.explain(value, thread, start)
  return clipped(message), "bug", "lua_error", json.encode { traceback = json.array(traceback) }
end

return entry

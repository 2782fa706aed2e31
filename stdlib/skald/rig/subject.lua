-- A saga that is to be tried: its script and its children's, its steps, its examples and its judges.

local exit = require "skald.toolkit.exit"
local family = require "skald.toolkit.family"
local json = require "skald.json"
local names = require "skald.names"
local sandbox = require "skald.sandbox"
local scripts = require "skald.toolkit.scripts"
local settings = require "skald.toolkit.settings"

local subject = {}

---@class Step a step or wait of the saga or of a child
---@field pattern string as a fault names it
---@field shape saga.Shape
---@field has table<string, boolean>
---@field is_foreign boolean? it is of a saga that a hook starts
---@field deadline integer? that of its saga, or else of the nearest parent that has one

---@class Subject
---@field path string
---@field folder string
---@field settings Settings
---@field script Script
---@field scripts Script[] that one, those that its hooks start, and their descendants
---@field hooks Script[] those of its services
---@field started string[] the other sagas that those start
---@field shape saga.Shape
---@field steps Step[] in the order of the scripts
---@field by_pattern table<string, Step>
---@field examples saga.Example[]
---@field canned table<string, table<string, any>>
---@field judges table<string, Place>
---@field package box Sandbox
local Subject = {}
Subject.__index = Subject

---@param box Sandbox
---@param name string
---@return any
local function ask(box, name)
  local answered, answer = box:call(name)
  if not answered then exit.usage("%s", answer) end
  return (json.decode(answer))
end

---@param self Subject
---@param shape saga.Shape
---@param prefix string what a fault's rule has before the path of this saga's steps
---@param path string
---@param within { shapes: table<string, saga.Shape>, deadline: integer? } the shapes are by saga
local function list_steps(self, shape, prefix, path, within)
  within = { shapes = within.shapes, deadline = shape.deadline or within.deadline }
  local is_loop = shape.kind == "each" or shape.kind == "machine"
  local inside = path ~= "" and path .. (is_loop and "[]." or ".") or ""
  for _, child in ipairs(shape.children or {}) do
    list_steps(self, child, prefix, inside .. child.name, within)
  end
  if shape.children or self.by_pattern[prefix .. path] then return end
  local step = { pattern = prefix .. path, shape = shape, has = {}, deadline = within.deadline }
  for _, name in ipairs(shape.has) do
    step.has[name] = true
  end
  self.steps[#self.steps + 1], self.by_pattern[step.pattern] = step, step
  local child = within.shapes[shape.saga]
  if child then list_steps(self, child, path .. "/", "", within) end
end

---A fault names a step by its path alone, so these must not have the path of another.
---@param self Subject
---@param saga string that a hook starts
---@param shapes table<string, saga.Shape>
local function add_foreign_steps(self, saga, shapes)
  local own = { steps = {}, by_pattern = {} }
  list_steps(own, shapes[saga], "", "", { shapes = shapes })
  for _, step in ipairs(own.steps) do
    if self.by_pattern[step.pattern] then
      exit.usage(
        "the saga '%s', which a hook starts, has a step '%s' too; rename one, so that faults can tell them apart",
        saga,
        step.pattern
      )
    end
    self.steps[#self.steps + 1], self.by_pattern[step.pattern], step.is_foreign = step, step, true
  end
end

---@param self Subject
---@param started string[] the sagas that its hooks start
local function read_shapes(self, started)
  local shapes = {}
  for _, script in ipairs(self.scripts) do
    local box <close> = sandbox.open("saga", self.settings.limits)
    assert(box:call("load", script.bundle))
    shapes[script.name] = ask(box, "shape")
  end
  for _, script in ipairs(self.scripts) do
    for _, child in ipairs(script.children) do
      if not shapes[child] then
        exit.usage("%s starts the saga '%s', which is not in its folder", script.path, child)
      end
    end
  end
  self.shape = shapes[self.script.name]
  list_steps(self, self.shape, "", "", { shapes = shapes })
  for _, name in ipairs(started) do
    add_foreign_steps(self, name, shapes)
  end
end

---@param self Subject
---@return string[] # the other sagas that its hooks start
local function add_hooks(self)
  local is_used, is_known, started = {}, {}, {}
  for _, name in ipairs(self:services()) do
    is_used[name] = true
  end
  for _, script in ipairs(self.scripts) do
    is_known[script.name] = true
  end
  for _, hook in ipairs(scripts.require_sound(scripts.load_hooks(self.settings))) do
    if not hook.services[1] or is_used[hook.services[1]] then
      self.hooks[#self.hooks + 1] = hook
      local starter = { path = self.path, children = hook.children }
      for _, script in ipairs(family.find(starter, self.settings.limits)) do
        self.scripts[#self.scripts + 1] = not is_known[script.name] and script or nil
        for _, name in ipairs(is_known[script.name] and {} or hook.children) do
          started[#started + 1] = name == script.name and name or nil
        end
        is_known[script.name] = true
      end
    end
  end
  return started
end

---@param path string
---@param flags Flags
---@param stand_in string? for secrets that are not set, if it will reach no real service
---@return Subject
function subject.load(path, flags, stand_in)
  scripts.require_file(path, "try")
  local folder = scripts.split_path(path)
  local conf, problem = settings.read_conf(folder, stand_in)
  local chosen = settings.combine(flags, conf or exit.usage("%s", problem))
  local box = sandbox.open("saga", chosen.limits)
  local script = scripts.require_sound({ scripts.load_into(box, path) })[1]
  local proofs = ask(box, "proofs")
  local self = setmetatable({
    path = path,
    folder = folder,
    settings = chosen,
    script = script,
    scripts = { script, table.unpack(family.find(script, chosen.limits)) },
    hooks = {},
    steps = {},
    by_pattern = {},
    examples = proofs.examples or {},
    canned = proofs.canned or {},
    judges = proofs.judges,
    box = box,
  }, Subject)
  self.started = add_hooks(self)
  read_shapes(self, self.started)
  return self
end

---@return string[] # those that it or a descendant uses
function Subject:services()
  local used = {}
  for _, script in ipairs(self.scripts) do
    for _, name in ipairs(script.services) do
      used[name] = true
    end
  end
  return names.sorted(used)
end

---@param path string as a fault names it, with or without numbers
---@return Step?
function Subject:step_at(path)
  return self.by_pattern[path] or self.by_pattern[(path:gsub("%[%d+%]", "[]"))]
end

---Whether no rollback takes it back: mail, a request for a token, or the call of a detached step.
---@param call SimCall
---@return boolean
function Subject:is_aside(call)
  if not call.step then return true end
  local step = self:step_at(call.step)
  return step.has.detach == true and not step.is_foreign
end

---Stops the command if there is none.
---@param path string
---@return Step
function Subject:find_step(path)
  return self:step_at(path)
    or exit.usage(
      "'%s' has no step '%s'%s",
      self.script.name,
      path,
      names.hint(path, self.by_pattern)
    )
end

---Stops the command if a fault would quietly never happen.
---@param fault Fault
function Subject:require_step(fault)
  local step = fault.step and self:find_step(fault.step)
  if fault.fault == "deadline" and not step.deadline then
    exit.usage("no deadline can pass during '%s', since its saga has none", fault.step)
  end
end

---@param place Place?
---@param folder string? that the place's file is in; by default, the saga's
---@return string
function Subject:locate(place, folder)
  return place and scripts.locate(folder or self.folder, place) or self.path
end

---@param name "invariant"|"compensated"|"completed"
---@param ... any
---@return string? objection
function Subject:judge(name, ...)
  return (select(2, self.box:call("judge", name, json.encode { ... })))
end

---@class Case an example, ready to start
---@field label string
---@field number integer? among the saga's examples
---@field input string JSON, in whose texts "{n}" stands for a run's number
---@field key string?
---@field signals { name: string, payload: any, after: integer?, to: string? }[]

---@param given string NAME, or NAME=JSON
---@return table
local function read_signal(given)
  local name, text = given:match "^([^=]*)=(.*)$"
  local payload, problem = json.decode(text or "{}")
  if problem then exit.usage("the payload of --signal %s is not valid JSON: %s", name, problem) end
  return { name = name or given, payload = payload }
end

---@param self Subject
---@param wanted string? a number or a name
---@return Case[]
local function cases_of_examples(self, wanted)
  local cases = {}
  for number, example in ipairs(self.examples) do
    if not wanted or wanted == tostring(number) or wanted == example.name then
      cases[#cases + 1] = {
        label = ("example %d%s"):format(number, example.name and " (" .. example.name .. ")" or ""),
        number = number,
        input = json.encode(example.input == nil and {} or example.input),
        key = example.key,
        signals = example.signals or {},
      }
    end
  end
  if wanted and not cases[1] then exit.usage("%s has no example '%s'", self.path, wanted) end
  return cases
end

---@param text string
---@param number integer|string
---@return string
function subject.numbered(text, number) return (text:gsub("{n}", tostring(number))) end

---Those that --signal gives, if any.
---@param flags Flags
---@return { name: string, payload: any }[]?
function subject.flagged_signals(flags)
  local signals = flags.signal and {}
  for _, given in ipairs(flags.signal or {}) do
    table.insert(signals, 1, read_signal(given)) -- repeated flags come last first
  end
  return signals
end

---Those that the flags give, or else the saga's examples, or else one with no input.
---@param flags Flags
---@return Case[]
function Subject:cases(flags)
  if flags.input and flags.example then exit.usage "give --input or --example, not both" end
  local cases = not flags.input and cases_of_examples(self, flags.example) or {}
  if not cases[1] then
    cases[1] = {
      label = "the input",
      input = scripts.read_input(flags.input, self.settings.limits.body),
      signals = {},
    }
  end
  for _, case in ipairs(cases) do
    case.signals = subject.flagged_signals(flags) or case.signals
    for _, signal in ipairs(case.signals) do
      if signal.to and not self:find_step(signal.to).shape.saga then
        exit.usage("%s: a signal is sent to '%s', which is not a child", case.label, signal.to)
      end
    end
    local checked, input, problem = self.box:call("check_input", subject.numbered(case.input, 1))
    local advice = not (flags.input or case.number)
        and "; give --input, or the saga some `examples`"
      or ""
    if problem or not checked then exit.usage("%s: %s%s", case.label, problem or input, advice) end
  end
  return cases
end

function Subject:__close() local _ <close> = self.box end

return subject

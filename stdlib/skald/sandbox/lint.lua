-- Warnings about a loaded script, for `skald check`: globals that do not exist, and results that are
-- read where they can never be seen. It says nothing unless it is sure.

local bytecode = require "skald.sandbox.bytecode"
local environment = require "skald.sandbox.environment"
local json = require "skald.json"
local names = require "skald.names"
local source = require "skald.source"

local OPS = bytecode.OPS

---@class Warning
---@field file string
---@field line integer
---@field message string

-- Globals

-- Code for several versions of Lua falls back on these.
local PORTABLE = { unpack = true, loadstring = true, jit = true }

---@param prototype Prototype
---@param known table<string, any>
---@param warn fun(line: integer, message: string)
local function check_globals(prototype, known, warn)
  for position, instruction in ipairs(prototype.code) do
    if instruction.op == OPS.SETTABUP and prototype.upvalues[instruction.a] == "_ENV" then
      warn(
        instruction.line,
        ("sets the global '%s'; declare it with `local`"):format(prototype.strings[instruction.b])
      )
    elseif instruction.op == OPS.GETTABUP and prototype.upvalues[instruction.b] == "_ENV" then
      local name = prototype.strings[instruction.c]
      local is_tested = environment.is_absent(name) and prototype.code[position + 1].op == OPS.TEST
      if not (known[name] or PORTABLE[name] or is_tested) then
        warn(
          instruction.line,
          ("the global '%s' is not defined%s"):format(name, _G[name] and " in the sandbox" or "")
        )
      end
    end
  end
  for _, inner in ipairs(prototype.inner) do
    check_globals(inner, known, warn)
  end
end

-- Results

local BY_NAME = { results = true, failures = true, signals = true }
local SEE_WHAT_FOLLOWS = { compensate = true, confirm = true, output = true }

---Each `ctx.results.NAME` and the like in a function, also through a local.
---@param prototype Prototype
---@return { field: string, name: string, line: integer }[]
local function list_reads(prototype)
  local reads, holds = {}, {}
  for _, instruction in ipairs(prototype.parameters > 0 and prototype.code or {}) do
    local key = instruction.op == OPS.GETFIELD and prototype.strings[instruction.c]
    if key and holds[instruction.b] then
      reads[#reads + 1] = { field = holds[instruction.b], name = key, line = instruction.line }
    end
    for register in pairs(instruction.op == OPS.CALL and holds or {}) do
      if register > instruction.a then holds[register] = nil end
    end
    holds[instruction.a] = instruction.b == 0 and BY_NAME[key] and key or nil
  end
  return reads
end

---@param ancestor saga.Entry
---@param entry saga.Entry?
---@return boolean
local function contains(ancestor, entry)
  return entry ~= nil and (entry == ancestor or contains(ancestor, entry.parent))
end

---@param entry saga.Entry?
---@return saga.Entry? # the group that the innermost loop around it visits
local function body_around(entry)
  if not entry or not entry.parent then return nil end
  return entry.node == entry.parent.node and entry or body_around(entry.parent)
end

---interp/engine/sight.h has the rules. This is what follows from them for every run.
---@param reader saga.Entry
---@param option string
---@param other saga.Entry
---@return string? # why the reader never sees it
local function why_unseen(reader, option, other)
  if other.node.options.detach then return "which is detached, and has no result to see" end
  local common = other
  while not contains(common, reader) do
    common = common.parent
    if
      common.node.kind == "each"
      and common.node == common.parent.node
      and not contains(common, reader)
    then
      return ("which is inside '%s'; read that one's rounds instead"):format(common.node.name)
    end
  end
  local body = body_around(common)
  local steers_it = common == reader and (option == "next" or option == "steer")
  if steers_it or body and body.node.kind == "machine" then return nil end
  local kind = common ~= reader and common ~= other and common.node.kind
  if kind == "choice" or kind == "parallel" and option ~= "confirm" then
    return ("which is in another branch of '%s'"):format(common.node.name)
  end
  if SEE_WHAT_FOLLOWS[option] or other.index < reader.index and common ~= other then return nil end
  return "which cannot have run by then"
end

---@param plan saga.Plan
---@param reader saga.Entry
---@param option string
---@param read { field: string, name: string }
---@return string?
local function problem_of(plan, reader, option, read)
  local other = plan.by_name[read.name]
  local why = not other
      and "but there is no such step" .. (names.suggestion(read.name, plan.by_name) or "")
    or why_unseen(reader, option, other)
  return why
    and ("the `%s` of '%s' reads ctx.%s.%s, %s"):format(
      option,
      reader.node.name,
      read.field,
      read.name,
      why
    )
end

---A function that several nodes share may read, for some, what only the others see.
---@param plan saga.Plan
---@param warn fun(file: string, line: integer, message: string)
local function check_results(plan, warn)
  local verdicts = {}
  for _, reader in pairs(plan.entries) do
    local is_body = reader.parent and reader.parent.node == reader.node
    for option, fn in pairs(is_body and {} or reader.node.options) do
      local is_schema = option == "input" and reader.node.kind ~= "child"
      local takes_ctx = type(fn) == "function" and option ~= "invariant" and not is_schema
      local start = takes_ctx and source.start_of(fn)
      for _, read in ipairs(start and list_reads(bytecode.read(fn)) or {}) do
        local key = table.concat({ start.file, read.line, read.name }, "\0")
        local problem = verdicts[key] ~= false and problem_of(plan, reader, option, read)
        verdicts[key] = problem and { start.file, read.line, problem } or false
      end
    end
  end
  for _, verdict in pairs(verdicts) do
    if verdict then warn(table.unpack(verdict)) end
  end
end

---@param plan saga.Plan? none for a participant
---@return Warning[]
return function(plan)
  local warnings, seen = json.array(), {}
  local function warn(file, line, message)
    local key = source.at({ file = file, line = line }, message)
    warnings[#warnings + 1], seen[key] =
      not seen[key] and { file = file, line = line, message = message } or nil, true
  end
  local known = environment.allowed { require = true, print = true, load = true, _G = true }
  for file, text in pairs(source.files) do
    if not names.is_json(file) then
      check_globals(
        bytecode.read(source.compile(file, text, {})),
        known,
        function(line, message) warn(file, line, message) end
      )
    end
  end
  for _, own in ipairs(plan and plan.entries[0].node.options.warnings or {}) do
    warn(own.file, own.line, own.message)
  end
  if plan then check_results(plan, warn) end
  table.sort(warnings, function(a, b)
    if a.file ~= b.file then return a.file < b.file end
    return a.line < b.line or a.line == b.line and a.message < b.message
  end)
  return warnings
end

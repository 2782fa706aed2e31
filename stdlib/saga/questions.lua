-- Turns the functions that steer a run into the engine's questions: each calls the script's, checks
-- what it returns, and gives the answer as interp/engine/runner.h describes it.

local attempt = require "skald.attempt"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"

local questions = {}

---@alias saga.Question fun(ctx: saga.Context): string|integer|nil

---@param value any
---@return boolean
local function is_nothing(value) return not value or value == json.null end

---@param value any
---@return string # empty for nil
local function encoded(value) return value ~= nil and json.encode(value) or "" end

---@param node saga.Node
---@param option string
---@return Site
local function answer_of(node, option) return options.inside(node.site, option) end

---@param node saga.Node
---@param option string
---@param name any
---@return string
local function check_child(node, option, name)
  local known = {}
  for _, child in ipairs(node.children) do
    if child.name == name then return name end
    known[child.name] = true
  end
  return options.refuse(
    answer_of(node, option),
    "returned %s, which is not one of its children%s",
    options.show(name),
    names.hint(name, known)
  )
end

---@param node saga.Node
---@return saga.Question
function questions.when(node)
  return function(ctx) return not is_nothing(node.options.when(ctx)) and "yes" or nil end
end

---@param node saga.Node
---@param option string
---@param check Checker
---@return saga.Question
function questions.duration(node, option, check)
  return function(ctx) return check(node.options[option](ctx), answer_of(node, option)) end
end

---@param node saga.Node
---@return saga.Question
function questions.choice(node)
  return function(ctx)
    local name = node.options.on(ctx)
    return not is_nothing(name) and check_child(node, "on", name) or nil
  end
end

---All the rounds are planned at once. When it is asked again, they are over.
---@param node saga.Node
---@return saga.Question
function questions.each(node)
  return function(ctx)
    if attempt.visits() > 0 then return "\0" end
    local items, site = node.options.over(ctx), answer_of(node, "over")
    if type(items) ~= "table" then
      options.refuse(site, "must return a list, not %s", options.show(items))
    end
    local count, entries = 0, { "" }
    for _ in next, names.filled(items) do
      count = count + 1
    end
    for i = 1, count do
      if items[i] == nil then options.refuse(site, "must return a list, with no names or gaps") end
      entries[2 * i], entries[2 * i + 1] = "", json.encode(items[i])
    end
    return names.entries(entries)
  end
end

---@param node saga.Node
---@return saga.Question
function questions.machine(node)
  return function(ctx)
    local _, _, last = attempt.visit(false)
    local name, value = node.options.next(ctx, last)
    if is_nothing(name) then return names.entries { encoded(value) } end
    return names.entries { "", check_child(node, "next", name), encoded(value) }
  end
end

---@param node saga.Node
---@return saga.Question
function questions.child(node)
  return function(ctx)
    local input = node.options.input and node.options.input(ctx)
    return json.encode(input == nil and {} or input)
  end
end

---@param root saga.Node
---@return saga.Question
function questions.output(root)
  return function(ctx)
    local output = root.options.output(ctx)
    return output ~= nil and json.encode(output) or nil
  end
end

---@param root saga.Node
---@return saga.Question
function questions.lock(root)
  return function(ctx)
    local value = root.options.lock(ctx)
    if is_nothing(value) then return nil end
    return options.as_identifier(value)
      or options.refuse(
        answer_of(root, "lock"),
        "must return %s, not %s",
        options.IDENTIFIER_RULE,
        options.show(value)
      )
  end
end

---@param root saga.Node
---@return saga.Question
function questions.listener(root)
  return function(ctx)
    local event = json.decode(attempt.fact "event")
    root.options.listeners[event.type](ctx, event)
  end
end

---What a paused function will see, leaving out what the run itself shows.
---@type saga.Question
function questions.preview(ctx)
  local seen = {}
  for name in ("results failures signals failure item index visit argument"):gmatch "%S+" do
    seen[name] = ctx[name]
  end
  return json.encode(seen)
end

return questions

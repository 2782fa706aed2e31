-- Random sagas of every kind of node, as data and as scripts, and a model of what each must do.
--
-- Every decision in them, and the fate of every step, is a function of the path, so the model can
-- work through one in order and know nothing of time, retries or crashes.

local json = require "skald.json"

local random_saga = {}

local function pick(list) return list[math.random(#list)] end

local LEAVES =
  { "step", "step", "step", "step", "step", "step", "sleep", "wait", "overdue", "child" }
local GROUPS = { "sequence", "parallel", "each", "choice", "machine" }

local function random_node(family, saga, depth)
  family.names = family.names + 1
  local is_group = depth < 3 and math.random(5) <= 2
  local node = { name = "n" .. family.names, kind = pick(is_group and GROUPS or LEAVES) }
  node.optional = math.random(node.kind == "overdue" and 1 or 4) == 1
  node.when = math.random(6) == 1
    and pick { "true", "false", "(ctx.index or ctx.visit or 1) % 2 == 1" }
  if node.kind == "wait" and saga.level > 0 or node.kind == "child" and saga.level == 2 then
    node.kind = "step"
  end
  if node.kind == "child" then node.saga = random_saga.new(family, saga.level + 1) end
  node.confirms = family.confirms and math.random(3) == 1
  for i = 1, is_group and math.random(3) or 0 do
    node[i] = random_node(family, saga, depth + 1)
  end
  node.rounds, node.concurrency, node.route = math.random(0, 3), math.random(3), {}
  for i = 1, is_group and (node.kind == "choice" and math.min(node.rounds, 1) or node.rounds) or 0 do
    node.route[i] = pick(node).name
  end
  return node
end

local function text_of(node)
  local route = {}
  for i, name in ipairs(node.route) do
    route[i] = ("%q"):format(name)
  end
  local parts = {
    ({
      step = "action = call '/do', compensate = call '/undo'"
        .. (node.confirms and ", confirm = call '/confirm'" or ""),
      sleep = "duration = " .. node.rounds,
      wait = "signals = { 'go' }",
      overdue = "timeout = 1",
      child = ("saga = %q"):format(node.saga and node.saga.name or ""),
      each = ("concurrency = %d, over = function() return { table.unpack({ 10, 20, 30 }, 1, %d) } end"):format(
        node.concurrency,
        node.rounds
      ),
      choice = ("on = function() return %s end"):format(route[1] or "nil"),
      machine = ("next = function(ctx) return ({ %s })[(ctx.visit or 0) + 1] end"):format(
        table.concat(route, ", ")
      ),
    })[node.kind],
  }
  parts[#parts + 1] = node.optional and "optional = true" or nil
  parts[#parts + 1] = node.when and ("when = function(ctx) return %s end"):format(node.when) or nil
  for _, child in ipairs(node) do
    parts[#parts + 1] = text_of(child)
  end
  return ("saga.%s %q { %s }"):format(
    node.kind == "overdue" and "wait" or node.kind,
    node.name,
    table.concat(parts, ", ")
  )
end

-- Each call carries all that its function can see.
local SCRIPT = [[
local function call(path) return function(ctx) return api:post(path,
  { results = ctx.results, failures = ctx.failures, item = ctx.item, failure = ctx.failure }) end end
return saga %q { %s, lock = function() return %s end,
  defaults = { retries = { error = 1, timeout = 1000, unavailable = 1000 }, compensation = { retries = 1000 } },
  output = function(ctx) return { %s } end }]]

-- The family gathers `texts`, those of the children.
function random_saga.new(family, level)
  family.names = family.names + 1
  local saga =
    { kind = "sequence", level = level, name = level == 0 and "test" or "s" .. family.names }
  local texts, outputs = {}, {}
  for i = 1, level == 0 and 3 or math.random(2) do
    saga[i] = random_node(family, saga, level)
    texts[i], outputs[i] =
      text_of(saga[i]), ("%s = ctx.results.%s"):format(saga[i].name, saga[i].name)
  end
  saga.text = SCRIPT:format(
    saga.name,
    table.concat(texts, ", "),
    pick { "nil", "'shared'" },
    table.concat(outputs, ", ")
  )
  family.texts[#family.texts + 1] = level > 0 and saga.text or nil
  return saga
end

-- The model

-- 200, or the status with which the action at this path of its own run always fails.
function random_saga.fate(seed, path)
  local hash = seed
  for _, byte in ipairs { path:byte(1, -1) } do
    hash = (hash * 31 + byte) % 1000003
  end
  return ({ 400, 500 })[hash * 7919 % 1000003 % 19] or 200
end

local function joined(a, b)
  local all = table.move(a, 1, #a, 1, {})
  return table.move(b, 1, #b, #all + 1, all)
end

-- Each of these takes a place `at`: the `path`, the `prefix` of its run, `index`, `visit`, and the
-- steps `before` it. It returns whether it succeeds, its result, and the steps that it may attempt.
local MODELS, work = {}, nil

local function moved(at, changes) return setmetatable(changes, { __index = at }) end

local function under(at, child)
  return moved(at, { path = (at.path == "" and "" or at.path .. ".") .. child.name })
end

function MODELS.step(node, at)
  local step = {
    id = at.prefix .. at.path,
    before = at.before,
    confirms = node.confirms,
    item = at.index and at.index * 10,
  }
  return random_saga.fate(at.seed, at.path) == 200, { path = at.path }, { step }
end

function MODELS.sleep() return true, nil, {} end

function MODELS.overdue() return false, nil, {} end

function MODELS.wait(_, at)
  at.tally.signals = at.tally.signals + 1
  return true, {}, {}
end

function MODELS.child(node, at)
  return MODELS.sequence(
    node.saga,
    moved(at, { prefix = at.prefix .. at.path .. "/", path = "", index = false, visit = false })
  )
end

-- `parts` are functions of the steps before them.
local function combine(parts, at, in_order)
  local all_succeed, results, steps = true, {}, {}
  for i, part in ipairs(parts) do
    local succeeds, result, own = part(in_order and joined(at.before, steps) or at.before)
    all_succeed, results[i], steps = all_succeed and succeeds, result, joined(steps, own)
    if in_order and not succeeds then break end
  end
  return all_succeed, results, steps
end

local function work_children(children, at, in_order, place_of)
  local parts, by_name = {}, {}
  for i, child in ipairs(children) do
    parts[i] = function(before)
      return work(child, moved(under(place_of and place_of(i) or at, child), { before = before }))
    end
  end
  local succeeds, results, steps = combine(parts, at, in_order)
  for i, child in ipairs(children) do
    by_name[child.name] = results[i]
  end
  return succeeds, by_name, steps
end

function MODELS.sequence(node, at) return work_children(node, at, true) end

function MODELS.parallel(node, at) return work_children(node, at, false) end

local function routed(node)
  local children = {}
  for i, name in ipairs(node.route) do
    for _, child in ipairs(node) do
      children[i] = child.name == name and child or children[i]
    end
  end
  return children
end

function MODELS.choice(node, at)
  local succeeds, results, steps = work_children(routed(node), at, true)
  return succeeds, results[node.route[1]], steps
end

function MODELS.machine(node, at)
  return work_children(
    routed(node),
    at,
    true,
    function(i) return moved(at, { path = ("%s[%d]"):format(at.path, i), visit = i }) end
  )
end

function MODELS.each(node, at)
  local parts = {}
  for i = 1, node.rounds do
    parts[i] = function(before)
      return MODELS.sequence(
        node,
        moved(at, { path = ("%s[%d]"):format(at.path, i), index = i, before = before })
      )
    end
  end
  local succeeds, results, steps = combine(parts, at, node.concurrency == 1)
  return succeeds, json.array(results), steps
end

function work(node, at)
  local ctx = { index = at.index or nil, visit = at.visit or nil }
  if node.when and not load("local ctx = ...; return " .. node.when)(ctx) then
    return true, nil, {}
  end
  local succeeds, result, steps = MODELS[node.kind](node, at)
  if succeeds or not node.optional then return succeeds, result, steps end
  for _, step in ipairs(steps) do
    step.is_undone = true
  end
  return true, nil, steps
end

-- Returns whether the run completes, its output, the steps that it may attempt, and how many signals
-- it may need. A step that is not `is_undone` stands in a run that completes.
function random_saga.model(saga, seed)
  local at = { path = "", prefix = "", before = {}, seed = seed, tally = { signals = 0 } }
  local completes, output, steps = MODELS.sequence(saga, at)
  return completes, output, steps, at.tally.signals
end

return random_saga

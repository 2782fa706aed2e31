local world = require "spec.support.world"

-- The step misbehaves only when asked to, so a second run shows that the version is unharmed.
local function misbehave(body, limits)
  local w = world.new(
    ([[return saga "test" { step "s" { action = function(ctx) if not ctx.input.bad then return end
    %s
  end } }]]):format(body),
    { limits = limits }
  )
  local run = w:run { bad = true }
  assert.equal("completed", w:run().status)
  assert.same({ "compensated", "bug" }, { run.status, run.failure.kind })
  return run.failure.message, w:journal(run.id)[3].detail
end

describe("the sandbox", function()
  for name, body in pairs {
    ["a loop"] = "while true do end",
    ["a loop around pcall"] = "while true do pcall(function() while true do end end) end",
    ["a loop in an xpcall handler"] = "xpcall(error, function() while true do end end)",
    ["a loop in a comparator"] = "while true do pcall(table.sort, { 1, 2 }, function() while true do end end) end",
    ["a loop in __close"] = "local x <close> = setmetatable({}, { __close = function() while true do end end })",
    ["a pattern that backtracks"] = 'local found = ("a"):rep(5000):find(("a-"):rep(20) .. "b")',
    ["such a pattern under pcall"] = 'while true do pcall(string.gsub, ("a"):rep(5000), ("a-"):rep(20) .. "b", "") end',
    ["a long sort"] = 'local all, text = {}, ("x"):rep(1 << 20); for i = 1, 1e5 do all[i] = text end; table.sort(all)',
    ["repeating nothing for ever"] = 'local text = (""):rep(math.maxinteger)',
    ["moving nothing for ever"] = "table.move({}, 1, math.maxinteger - 1, 1)",
  } do
    it(
      "stops " .. name,
      function()
        assert.equal(
          "test.lua:2: the script went past its CPU limit of 100 ms",
          (misbehave(body, { cpu = 100 }))
        )
      end
    )
  end

  it("stops a loop in an error's __tostring", function()
    local body = "error(setmetatable({}, { __tostring = function() while true do end end }))"
    assert.matches("so did describing its error", (misbehave(body, { cpu = 100 })))
  end)

  for name, body in pairs {
    ["a table that grows"] = 'local all = {}; while true do all[#all + 1] = ("x"):rep(10000) .. #all end',
    ["a string that doubles"] = 'local text = "x"; while true do text = text .. text end',
    ["one huge string"] = 'local text = ("x"):rep(1 << 30)',
  } do
    it("stops " .. name, function()
      local message = misbehave(body, { memory = 8 << 20, cpu = 60000 })
      assert.equal("test.lua:2: the script went past its memory limit of 8 MiB", message)
    end)
  end

  it("does not count garbage against the memory limit", function()
    local w = world.new(
      [[return saga "test" { step "s" { action = function()
      for i = 1, 20000 do local _ = ("x"):rep(5000) .. i end end } }]],
      { limits = { memory = 8 << 20, cpu = 60000 } }
    )
    assert.equal("completed", w:run().status)
  end)

  it("gives other runs a turn while one computes", function()
    local w = world.new(
      [[return saga "test" { step "s" { action = function(ctx)
      local ends = os.clock() + ctx.input.seconds
      while os.clock() < ends do end
      api:post("/" .. ctx.input.name) end } }]],
      { limits = { cpu = 60000 } }
    )
    w:send("POST", "/v1/sagas/test/runs", { name = "slow", seconds = 0.3 })
    w:send("POST", "/v1/sagas/test/runs", { name = "quick", seconds = 0 })
    w:advance(1000)
    assert.equal("quick slow", w:trail())
  end)

  for body, expected in pairs {
    ['io.open "/dev/null"'] = "global 'io'",
    ['os.execute "true"'] = "field 'execute'",
    ['os.getenv "HOME"'] = "field 'getenv'",
    ["debug.sethook()"] = "global 'debug'",
    ["coroutine.yield()"] = "global 'coroutine'",
    ["string.dump(print)"] = "field 'dump'",
    ['assert(load "\\27Lua")'] = "attempt to load a binary chunk",
    ['load("return io.stdin", "=text")()'] = "global 'io'",
    ['require "io"'] = "must be at the top of the script",
    ["count = 1"] = "cannot set the global 'count'",
    ['getmetatable("").__index = nil'] = "attempt to index a boolean",
    ["setmetatable({}, { __gc = print })"] = "__gc is not available",
    ['local text = "n: " .. saga.null'] = "attempt to concatenate a JSON null",
    ["local function f() return 1 + f() end; f()"] = "stack overflow",
    ['error { code = "mine" }'] = 'test.lua:2: error: {"code":"mine"}',
    ['error "\\xff"'] = "test.lua:2: \u{fffd}",
  } do
    it(
      "makes a bug of " .. body,
      function() assert.matches(expected, (misbehave(body, { cpu = 60000 })), nil, true) end
    )
  end

  it("refuses __concat in code, on its line, but not in a comment", function()
    local comments = "--[==[\n]] __concat\n]==] -- __concat\n---[[\n"
    assert.equal(
      "completed",
      world.new(comments .. 'return saga "test" { simple "a" }'):run().status
    )
    local _, problem = pcall(world.new, comments .. "local t = { __concat = print }\n--]]")
    assert.matches("test.lua:5: __concat is not available", problem)
  end)

  it("gives a traceback of the script's own frames", function()
    local message, detail = misbehave "local function inner() return nil + 1 end\nlocal n = inner()"
    assert.matches("^test.lua:2: attempt to perform arithmetic", message)
    assert.same(
      { "test.lua:2: in function 'inner'", "test.lua:3: in the function at line 1" },
      detail.traceback
    )
  end)

  it("goes through a table in sorted order", function()
    local w = world.new [[return saga "test" { simple "a", output = function()
      local keys = {}
      for key in pairs { 5, 6, z = 1, m = 1, b = 1, k = 1, a = 1 } do keys[#keys + 1] = key end
      return keys end }]]
    assert.same({ 1, 2, "a", "b", "k", "m", "z" }, w:run().output)
  end)
end)

local json = require "skald.json"
local world = require "spec.support.world"

describe("ctx", function()
  it("has the run's facts", function()
    local w = world.new [[return saga "test" { step "s" { action = function(ctx)
      return { ctx.id, ctx.key, ctx.started_at, ctx.attempt, ctx.failure == nil, ctx.failures } end },
      output = function(ctx) return ctx.results.s end }]]
    local run = w:run({}, "k")
    assert.same({ run.id, "k", run.created_at, 1, true, {} }, run.output)
  end)

  it("gives each function its own copy of the data", function()
    local w = world.new [[return saga "test" {
      step "a" { action = function(ctx) ctx.input.list[1] = "changed"; return { n = 1 } end },
      step "b" { action = function(ctx) ctx.results.a.n = 2; return ctx.results.a.n end },
      output = function(ctx) return { ctx.input, ctx.results } end }]]
    assert.same(
      { { list = { "kept" } }, { a = { n = 1 }, b = 2 } },
      w:run({ list = { "kept" } }).output
    )
  end)

  it("shows only results that are certain to come first, whichever branch is faster", function()
    local w = world.new [[
      local function seen(path) return function(ctx)
        local names = saga.array()
        for name in pairs(ctx.results) do names[#names + 1] = name end
        return api:post(path, names)
      end end
      local function look(name) return step(name) { action = seen("/" .. name), compensate = seen("/undo-" .. name) } end
      return saga "test" { look "a",
        saga.parallel "p" { look "fast", saga.sequence "s" { look "slow", look "late" } }, look "z" }]]
    w:on("/slow", { 200, delay = 500 })
    w:on("/z", 400)
    w:run()
    assert.equal('["a","slow"]', w:calls_to("/late")[1].body)
    assert.equal('["a","fast","late","p","s","slow"]', w:calls_to("/z")[1].body)
    assert.equal('["a","fast"]', w:calls_to("/undo-fast")[1].body)
    assert.equal('["a","late","slow"]', w:calls_to("/undo-slow")[1].body)
  end)

  it("gives a compensator its result and the run's failure", function()
    local w = world.new [[return saga "test" {
      step "a" { action = function() return false end,
                 compensate = function(ctx, result) api:post("/undo", { result, ctx.failure }) end },
      step "b" { action = function() saga.reject("no", "not today") end } }]]
    w:run()
    assert.same(
      { false, { step = "b", kind = "rejected", code = "no", message = "not today" } },
      w.calls[1].json
    )
  end)

  it("hides a sibling's failure from an action that is still open", function()
    local w = world.new [[return saga "test" { saga.parallel "p" { simple "a",
      step "b" { action = function(ctx) api:post("/slow"); api:post("/b", { ctx.failure == nil }) end } } }]]
    w:on("/a", 400)
    w:on("/slow", { 200, delay = 500 })
    w:run()
    assert.equal("[true]", w:calls_to("/b")[1].body)
  end)

  it("makes UUIDs that differ by run, step and label, but not by attempt or phase", function()
    local w = world.new [[
      local function send(ctx) api:post("/ids", { ctx:uuid "x", ctx:uuid "y" }) end
      return saga "test" { step "a" { action = send, compensate = send }, step "b" { action = send }, simple "z" }]]
    w:on("/ids", 500, 200)
    w:on("/z", 400)
    w:run()
    w:run()
    local a, retry, b, undo, other_run = table.unpack(w:calls_to "/ids")
    assert.same({ a.body, a.body }, { retry.body, undo.body })
    assert.not_equal(a.json[1], a.json[2])
    assert.not_equal(a.json[1], b.json[1])
    assert.not_equal(a.json[1], other_run.json[1])
  end)

  it("journals what is logged or printed, up to a limit", function()
    local w = world.new [[return saga "test" { step "s" { action = function(ctx)
      ctx:log("n", 1, { a = true }); print "printed"
      for _ = 1, 1000 do ctx:log(("x"):rep(1000)) end end } }]]
    local events = w:journal(w:run().id)
    assert.same({ 'n 1 {"a":true}', "printed" }, { events[3].message, events[4].message })
    assert.matches("log is cut", events[#events - 2].message)
    assert.is_true(#json.encode(events) < 25000)
  end)

  it("names a field that it does not have", function()
    local w =
      world.new [[return saga "test" { step "s" { action = function(ctx) return ctx.reslts end } }]]
    assert.equal(
      "test.lua:1: ctx.reslts does not exist; did you mean 'results'?",
      w:run().failure.message
    )
  end)
end)

describe("an input", function()
  for use, wanted in pairs {
    ["return input"] = "whole",
    ["return { input }"] = "listed",
    ["input.n = 2; return input.n + #input.pad // #input.pad"] = 3,
    ["local n = input.n; input.pad = nil; return { n, input }"] = { 1, { n = 1, list = { 1 } } },
    ["input.list[1] = 2; return saga.json.decode(saga.json.encode(input)).list"] = { 2 },
    ["return { input.n, input.none == nil, input[1] == nil, input['n\\0'] == nil }"] = {
      1,
      true,
      true,
      true,
    },
    ["local n = 0; for _ in pairs(input) do n = n + 1 end; return n"] = 3,
    ["return type((next(input))) .. #input"] = "string0",
    ["return setmetatable(input, { __index = { m = 5 } }).m + rawget(input, 'n')"] = 6,
    ["api:get('/a', { query = input }); return 1"] = 1,
  } do
    for _, size in ipairs { 3, 3000 } do
      it(("of %d bytes is an ordinary table to: %s"):format(size, use), function()
        local input = { n = 1, pad = ("x"):rep(size), list = { 1 } }
        local w = world.new(
          ([[return saga "test" { output = function(ctx) return ctx.results.s end,
          step "s" { action = function(ctx) local input = ctx.input; %s end } }]]):format(
            use
          )
        )
        assert.same(({ whole = input, listed = { input } })[wanted] or wanted, w:run(input).output)
      end)
    end
  end

  it("is spelt out when it is raised as an error", function()
    local w =
      world.new 'return saga "test" { step "s" { action = function(ctx) error(ctx.input) end } }'
    assert.equal('test.lua:1: error: {"n":1}', w:run({ n = 1 }).failure.message)
  end)

  it("gives its plain members exactly", function()
    local w = world.new [[return saga "test" { output = function(ctx) return ctx.results.s end,
      step "s" { action = function(ctx) local input = ctx.input
        return { input.no, input.null, input.price, input["é"], input.long } end } }]]
    local id = w:start '{"no":false,"null":null,"price":19.99,"é":"\\u0000","long":1e999}'.id
    w:settle(id)
    local _, _, text = w:request("GET", "/v1/runs/" .. id)
    assert.matches('"output":[false,null,19.99,"\\u0000",1e999]', text, 1, true)
  end)
end)

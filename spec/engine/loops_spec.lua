-- each, choice and machine.

local json = require "skald.json"
local world = require "spec.support.world"

local function new(body, settings)
  return world.new('return saga "test" { ' .. body .. " }", settings)
end

local function each(options, body)
  return ('saga.each "l" { over = function(ctx) return ctx.input end, %s, %s }'):format(
    options,
    body
  )
end

local function numbers(count)
  local list = {}
  for i = 1, count do
    list[i] = i
  end
  return list
end

local ECHO = [[step "a" { action = function(ctx) return api:post("/a", { ctx.item, ctx.index }) end,
  compensate = function(ctx, own) api:post("/undo-a", { ctx.item, own }) end }]]

local function echo(call) return { 200, call.body } end

describe("an each", function()
  it("gives each round its item, its keys and its own results", function()
    local w = new(
      each("concurrency = 1", ECHO .. [[, saga.sequence "s" {
      step "b" { action = function(ctx) return { ctx.results.a[1], ctx:uuid "x" } end } }]])
        .. [[,
      output = function(ctx) return { ctx.results.l, ctx.results.l[2].b[1], ctx.results.a == nil } end]]
    )
    w:on("/a", echo)
    local rounds, nested, is_hidden = table.unpack(w:run({ "x", "y" }).output)
    assert.same({ { "x", 1 }, { "y", 2 }, "x" }, { rounds[1].a, rounds[2].a, rounds[1].s.b[1] })
    assert.same({ "y", true, "l[1].a l[2].a" }, { nested, is_hidden, w:trail_of_steps() })
    assert.not_equal(rounds[1].s.b[2], rounds[2].s.b[2])
    assert.not_equal(w.calls[1].key, w.calls[2].key)
  end)

  it("has as many rounds under way as it may, and a slow one holds up no other", function()
    local w = new(each("concurrency = 2", ECHO))
    w:on("/a", { 200, delay = 5000 }, { 200, delay = 100 })
    assert.equal("completed", w:run(numbers(5)).status)
    assert.equal(w.calls[1].at, w.calls[2].at)
    for i = 3, 5 do
      assert.is_true(w.calls[i - 1].ends_at < w.calls[i].at and w.calls[i].at < w.calls[1].ends_at)
    end
  end)

  it(
    "starts no round after a failure, lets open ones settle, and undoes each with its own result",
    function()
      local w = new(each("concurrency = 2", ECHO))
      w:on("/a", { 200, '"slow"', delay = 900 }, { 200, '"quick"' }, 400)
      local run = w:run(numbers(9))
      assert.same(
        { "l[3].a", "l[1].a:compensated l[2].a:compensated l[3].a:failed" },
        { run.failure.step, world.steps(run) }
      )
      local undos = w:calls_to "/undo-a"
      assert.same({ '[1,"slow"]', '[2,"quick"]' }, { undos[1].body, undos[2].body })
      assert.is_true(undos[1].at > w.calls[1].ends_at)
    end
  )

  it("keeps the list that it was given, across a crash", function()
    local w =
      new([[saga.each "l" { over = function() return { math.random(1e9), math.random(1e9) } end,
      concurrency = 1, ]] .. ECHO .. "}")
    w:on("/a", "timeout", 200)
    local id = w:start().id
    w:await_call "/a"
    w:restart()
    assert.equal("completed", w:settle(id).status)
    assert.same({ w.calls[1].body, w.calls[1].key }, { w.calls[2].body, w.calls[2].key })
  end)

  it("over nothing has an empty list as its result", function()
    local w =
      new(each("concurrency = 1", ECHO) .. ", output = function(ctx) return ctx.results end")
    assert.equal('{"l":[]}', json.encode(w:run("[]").output))
  end)

  for input, problem in pairs {
    ["5"] = "a list, not 5",
    ['{"a":1}'] = "a list, with no names or gaps",
  } do
    it("refuses to go over " .. input, function()
      local failure = new(each("concurrency = 1", ECHO)):run(input).failure
      assert.same(
        { "l", "bug", "test.lua:1: each 'l': over must return " .. problem },
        { failure.step, failure.kind, failure.message }
      )
    end)
  end

  it("hands signals to its rounds in order", function()
    local w = new(
      each("concurrency = 2", 'saga.wait "go" {}')
        .. ", output = function(ctx) return ctx.results.l end"
    )
    local id = w:start(numbers(3)).id
    for i = 1, 3 do
      w:signal(id, "go", tostring(i * 10))
    end
    assert.same({ { go = 10 }, { go = 20 }, { go = 30 } }, w:settle(id).output)
  end)

  it("takes callbacks for a round", function()
    local w =
      new(each("concurrency = 2", ECHO) .. ", output = function(ctx) return ctx.results.l end")
    w:on("/a", 202)
    local id = w:start(numbers(2)).id
    w:call_back(w:await_call("/a", 2), { ok = true, result = "second" })
    w:call_back(w.calls[1], { ok = true, result = "first" })
    assert.same({ { a = "first" }, { a = "second" } }, w:settle(id).output)
  end)

  it("has dead letters that share a cause, and are retried or skipped one by one", function()
    local w = new('simple "first", ' .. each("concurrency = 3", ECHO) .. ', simple "last"')
    w:on("/last", 400)
    w:on("/undo-a", 400)
    local run = w:run(numbers(3))
    assert.same({ "stuck", { "l[3].a", "l[2].a", "l[1].a", "first" } }, { run.status, run.owed })
    local causes = w:letters("step=l%5B%5D.a").causes
    assert.same({ 1, "l[].a", 3 }, { #causes, causes[1].step, causes[1].count })
    w:on("/undo-a", 200)
    w:act(run.id, "skip", { step = "l[1].a", reason = "by hand" })
    assert.same({ "l[2].a", "first" }, w:act(run.id, "retry?wait=1m", { step = "l[3].a" }).owed)
    assert.equal(
      1,
      w:request("POST", "/v1/dead-letters/replay?wait=1m", { step = "l[].a" }).settled
    )
    assert.equal("compensated", w:get(run.id).status)
  end)

  it("goes on past degraded rounds", function()
    local w = new(
      'simple "first", '
        .. each("concurrency = 1", 'simple("a", { compensation = { degrade = true } })')
        .. ', simple "last"'
    )
    w:on("/last", 400)
    w:on("/undo-a", 400, 200)
    assert.same({ "l[2].a" }, w:run(numbers(2)).owed)
    assert.equal("first a a last undo-a undo-a undo-first", w:trail())
  end)

  it("sends a detached step for each round", function()
    local w = new(
      each(
        "concurrency = 1",
        'step "n" { detach = true, action = function(ctx) api:post("/n", ctx.item) end }'
      )
    )
    w:on("/n", 400, 200)
    assert.equal("completed", w:run(numbers(2)).status)
    w:advance(60000)
    assert.equal("l[1].n l[2].n l[1].n", w:trail_of_steps())
  end)

  it("gives each round a copy of a large input that acts like any table", function()
    local w = new([[saga.each "l" { over = function() return { 1, 2 } end, concurrency = 1,
      step "a" { action = function(ctx)
        local input, sum = ctx.input, 0
        local seen = { #input.list, input.list[1000], input.map.k7.n, next(input.other) ~= nil }
        for _, entry in pairs(input.map) do sum = sum + entry.n end
        input.map.k7.n = 0
        while #input.list > 2 do table.remove(input.list) end
        api:post("/a", { seen, sum, input.list, saga.array(input.whole) })
      end } }]])
    local input = { list = numbers(1000), other = numbers(100), whole = numbers(40), map = {} }
    for i = 1, 100 do
      input.map["k" .. i] = { n = i }
    end
    w:run(input)
    assert.same({ { 1000, 1000, 7, true }, 5050, { 1, 2 }, numbers(40) }, w.calls[1].json)
    assert.equal(w.calls[1].body, w.calls[2].body)
  end)
end)

describe("a choice", function()
  local CHOICE =
    [[saga.choice "c" { on = function(ctx) return ctx.input.pick end, simple "a", simple "b" },
    simple "z", output = function(ctx) return { c = ctx.results.c, a = ctx.results.a } end]]

  it("runs the child that it names, and has its result", function()
    local w = new(CHOICE)
    w:on("/b", { 200, '"from b"' })
    local run = w:run { pick = "b" }
    assert.same({ { c = "from b" }, "c.b:completed z:completed" }, { run.output, world.steps(run) })
  end)

  it("compensates only that child", function()
    local w = new(CHOICE)
    w:on("/z", 400)
    w:run { pick = "b" }
    assert.equal("b z undo-b", w:trail())
  end)

  it("may pick none", function()
    for _, input in ipairs { "{}", '{"pick":null}' } do
      assert.equal("c:skipped z:completed", world.steps(new(CHOICE):run(input)))
    end
  end)

  it(
    "names the nearest child when it has none of that name",
    function()
      assert.equal(
        "test.lua:1: choice 'c': on returned 'bb', which is not one of its children; did you mean 'b'?",
        new(CHOICE):run({ pick = "bb" }).failure.message
      )
    end
  )

  it("past a pivot is a dead letter when it fails, and is asked again at a retry", function()
    local w = new(
      [[step "p" { pivot = true, action = print },
      saga.choice "c" { on = function(ctx) return ctx.operator or error "no way" end, simple "a" }]]
    )
    local run = w:run()
    assert.equal("p:completed c:stuck", world.steps(run))
    assert.equal(
      "p:completed c.a:completed",
      world.steps(w:act(run.id, "retry?wait=1m", { data = "a" }))
    )
  end)
end)

describe("a machine", function()
  local PAGES = [[saga.machine "m" {
    next = function(ctx, last)
      if not last then return "open" end
      if last == "open" or ctx.results.page.more then return "page", (ctx.argument or 0) + 10 end
    end,
    simple "open",
    step "page" {
      action = function(ctx)
        return api:post("/page", { ctx.visit, ctx.argument, ctx.results.open, ctx.results.page })
      end,
      compensate = function(ctx, own) api:post("/undo-page", { ctx.visit, own }) end } },
    simple "z", output = function(ctx) return { ctx.results.m, ctx.results.page } end]]

  local function paging()
    local w = new(PAGES)
    w:on("/open", { 200, '"o"' })
    w:on("/page", { 200, { more = true } }, { 200, { more = false } })
    return w
  end

  it("visits what `next` names, and each visit sees the latest before it", function()
    local w = paging()
    assert.same({ { open = "o", page = { more = false } }, { more = false } }, w:run().output)
    assert.equal("m[1].open m[2].page m[3].page z", w:trail_of_steps())
    assert.same({ '[2,10,"o"]', '[3,20,"o",{"more":true}]' }, { w.calls[2].body, w.calls[3].body })
    assert.not_equal(w.calls[2].key, w.calls[3].key)
  end)

  it("compensates each visit, in reverse, with its own result", function()
    local w = paging()
    w:on("/z", 400)
    w:run()
    assert.matches("z undo:m%[3%].page undo:m%[2%].page undo:m%[1%].open$", w:trail_of_steps())
    assert.same({ '[3,{"more":false}]', '[2,{"more":true}]' }, { w.calls[5].body, w.calls[6].body })
  end)

  it("can end with a result of its own, or with a failure", function()
    local w = new([[saga.machine "m" { simple "a", next = function(ctx, last)
      if not last then return "a" end
      if ctx.input.fail then saga.reject("no") end
      return nil, 42 end }, output = function(ctx) return ctx.results.m end]])
    assert.equal(42, w:run().output)
    assert.same(
      { step = "m", kind = "rejected", code = "no", message = "no" },
      w:run({ fail = true }).failure
    )
    assert.equal("a a undo-a", w:trail())
  end)

  it("stays past a pivot in an earlier visit, though a later one is refused", function()
    local w = new([[saga.machine "m" { next = function() return "p" end,
      step "p" { pivot = true, action = function() api:post("/p") end } }]])
    w:on("/p", 200, 400)
    local run = w:run()
    assert.equal("m[1].p:completed m[2].p:stuck", world.steps(run))
    w:restart()
    assert.equal(409, select(2, w:act(run.id, "cancel")))
  end)
end)

describe("the limit on steps", function()
  local LIMITS = { limits = { steps = 5 } }
  local FAILURE =
    { kind = "bug", code = "too_many_steps", message = "the run would pass its limit of 5 steps" }

  it("stops a loop without end, and rolls it back", function()
    local w = new('saga.machine "m" { next = function() return "a" end, simple "a" }', LIMITS)
    FAILURE.step = "m"
    assert.same(FAILURE, w:run().failure)
    assert.equal(("a "):rep(5) .. ("undo-a "):rep(5), w:trail() .. " ")
  end)

  it("stops one that only skips", function()
    local w = new(
      'saga.machine "m" { next = function() return "a" end, simple("a", { when = function() end }) }'
    )
    assert.equal("the run would pass its limit of 100000 steps", w:run().failure.message)
  end)

  it("refuses too long a list before its first round, and allows one that just fits", function()
    local w = new(each("optional = true", ECHO), LIMITS)
    assert.same({ "too_many_steps", "" }, { w:run(numbers(6)).failure.code, w:trail() })
    assert.equal("completed", w:run(numbers(5)).status)
  end)

  it("counts every step of a round", function()
    local run = new(each("concurrency = 1", 'simple "a", simple "b"'), LIMITS):run(numbers(3))
    assert.same({ "compensated", "l[3].b" }, { run.status, run.failure.step })
  end)
end)

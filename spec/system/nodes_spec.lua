-- What any node does with a run, a version or a service that another has.

local http = require "spec.support.http"
local nodes = require "spec.support.nodes"
local postgres = require "spec.support.postgres"
local process = require "spec.support.process"

local function saga_of(body)
  return ('return saga "test" { defaults = { timeout = "80s", backoff = "1ms" }, %s }'):format(body)
end

describe("two nodes", function()
  local cluster, all, mock, a, b
  setup(function() cluster = postgres.cluster() end)
  teardown(process.clean_up)
  after_each(function() process.clean_up(cluster.cleanups) end)

  local function serve(body, conf)
    all = nodes.new(cluster.url, saga_of(body), conf)
    mock, a, b = all.mock, all:add(), all:add()
  end

  -- On the first node, with its call to /a open.
  local function begin(input)
    mock:on("/a", "hold", 200)
    return a:start(input).json.id, mock:await_call "/a"
  end

  it("make one run of a key that is raced on both", function()
    serve 'simple "a"'
    local sent = {}
    for i = 1, 200 do
      local key = i % 2 == 0 and i // 2 or 101 - (i + 1) // 2
      sent[i] = (i % 2 == 0 and a or b):send_start(
        {},
        "?wait=60s",
        { ["Idempotency-Key"] = "k" .. key }
      )
    end
    local ids = {}
    for _, each in ipairs(sent) do
      local run = http.finish(each).json
      assert.same({ "completed", ids[run.key] or run.id }, { run.status, run.id })
      ids[run.key] = run.id
    end
    assert.equal(100, #mock.requests)
  end)

  it("do not deadlock over starts that are repeated on the other while their runs go on", function()
    serve 'simple "a", simple "b", simple "c", simple "d", simple "e", simple "f"'
    for round = 1, 30 do
      for _, order in ipairs { { a, b }, { b, a } } do
        local sent = {}
        for i = 1, 16 do
          sent[i] = order[i % 2 + 1]:send_start({}, "", { ["Idempotency-Key"] = round .. "-" .. i })
        end
        for _, each in ipairs(sent) do
          assert.is_true(http.finish(each).status < 300)
        end
      end
    end
    assert.not_matches("deadlock", process.run("cat", { cluster.folder .. "/log" }).out)
  end)

  it("pass a signal to the run's owner, and tell a caller on either of its end", function()
    serve 'simple "a", saga.wait "w" { input = "integer" }, output = function(ctx) return ctx.results.w end'
    local id, call = begin()
    local waiting = http.send(b.server.port, "GET", "/v1/runs/" .. id .. "?wait=60s")
    assert.equal("bad_signal", b:post("runs/" .. id .. "/signals/w", '"x"').json.code)
    assert.equal("running", b:post("runs/" .. id .. "/signals/w", "7").json.status)
    call.release()
    assert.same({ 7, "a" }, { http.finish(waiting).json.output, mock:trail() })
  end)

  it("roll back on a cancel only once the owner's attempt is over", function()
    serve 'simple "a", simple "b"'
    local id, call = begin()
    assert.equal("compensating", b:post("runs/" .. id .. "/cancel").json.status)
    assert.equal(409, b:post("runs/" .. id .. "/retry").status)
    assert.equal("a", mock:trail())
    call.release()
    assert.same({ "compensated", "a undo-a" }, { b:settle(id).status, mock:trail() })
  end)

  it("count a callback that reaches the other before the 202", function()
    serve 'simple "a", output = function(ctx) return ctx.results.a end'
    local id, call = begin()
    local path = call.headers["saga-callback"]:match "/v1/(.*)"
    assert.same({ counted = true }, b:post(path, { ok = true, result = 5 }).json)
    call.release(202)
    assert.equal(5, b:settle(id).output)
  end)

  it("answer from what is stored, though they have an older copy of the run", function()
    serve 'saga.wait "first" {}, saga.wait "second" {}'
    for _ = 1, 10 do
      local id = a:start().json.id
      local waiting = http.send(a.server.port, "GET", "/v1/runs/" .. id .. "?wait=60s")
      assert.equal(1, #a:get("/v1/runs/" .. id).steps)
      b:post("runs/" .. id .. "/signals/first", {})
      assert.equal(2, #a:get("/v1/runs/" .. id).steps)
      b:post("runs/" .. id .. "/signals/second", {})
      assert.equal("completed", http.finish(waiting).json.status)
    end
  end)

  it("lose none of the signals that reach both at once", function()
    serve [[saga.each "l" { over = function(ctx) return ctx.input end, concurrency = 1,
      saga.wait "w" {}, simple "a" }]]
    local id, sent = a:start("[" .. ("0,"):rep(39) .. "0]").json.id, {}
    for i = 1, 40 do
      sent[i] = http.send(
        (i % 2 == 0 and a or b).server.port,
        "POST",
        "/v1/runs/" .. id .. "/signals/w",
        {}
      )
    end
    for _, each in ipairs(sent) do
      assert.equal(200, http.finish(each).status, each.body)
    end
    assert.same({ "completed", 40 }, { a:settle(id).status, #mock.requests })
  end)

  it("take turns at a lock", function()
    serve 'lock = function() return "l" end, simple "a", simple "b"'
    local sent = {}
    for i = 1, 40 do
      sent[i] = (i % 2 == 0 and a or b):send_start({}, "?wait=60s")
    end
    for _, each in ipairs(sent) do
      assert.equal("completed", http.finish(each).json.status)
    end
    assert.equal(("a b"):rep(40, " "), mock:trail())
  end)

  it("roll back a child that the other is driving", function()
    serve 'saga.child "k" { saga = "kid" }'
    a.folder:write(
      "sagas/kid.lua",
      (
        a.folder
          :read("sagas/test.lua")
          :gsub('"test".*', '"kid" { simple("a", { timeout = "80s" }) }')
      )
    )
    a:post "reload"
    local id, call = begin()
    b:post("runs/" .. id .. "/cancel")
    process.await(function() return b:get("/v1/runs?saga=kid").runs[1].status == "compensating" end)
    call.release()
    assert.same({ "compensated", "a undo-a" }, { a:settle(id).status, mock:trail() })
  end)

  it("fire each timer and redrive once, and send each alert once", function()
    serve(
      'saga.sleep "s" { duration = "1100ms" }, simple("a", { compensation = { retries = 0, redrive = "1500ms" } }), simple "z"',
      'services.pager = URL .. "/alerts"; services.api = { url = URL, breaker = false };'
        .. 'alerts = { service = "pager", window = "100ms", compensations_failing = false }'
    )
    mock:on("/z", 400)
    mock:on("/undo-a", function(call) return call.headers["saga-attempt"] == "1" and 500 or 200 end)
    for _ = 1, 20 do
      a:start()
    end
    all:await "select count(finished_at) = 20 and not exists (select from outbox) from runs"
    local alerted = 0
    for _, call in ipairs(mock:calls_to "/alerts") do
      alerted = alerted + call.json.count
    end
    assert.same({ 20, 40, 20 }, { #mock:calls_to "/a", #mock:calls_to "/undo-a", alerted })
  end)

  it("both hold a service's calls once it is paused", function()
    serve 'simple "a"'
    a:post "services/api/pause"
    local run = b:start().json
    assert.equal("held", b:get("/v1/runs/" .. run.id .. "?wait=100ms").steps[1].status)
    a:post "services/api/resume"
    assert.same({ "completed", "a" }, { a:settle(run.id).status, mock:trail() })
  end)

  it("show and stop each other's replays, and take one up when its node has left", function()
    serve 'simple "a", simple "z"'
    mock:on("/z", 400)
    mock:on("/undo-a", 403)
    for _ = 1, 4 do
      a:start({}, "?wait=60s")
    end
    mock:on("/undo-a", 200)
    local stopped = "/v1/dead-letters/replay/"
      .. a:post("dead-letters/replay", { rate = 0.01 }).json.id
    assert.equal(4, b:get(stopped).total)
    assert.equal(200, http.request(b.server.port, "DELETE", stopped).status)
    process.await(function() return a:get(stopped).finished end)
    a:post("dead-letters/replay", { rate = 2 })
    a.server:stop()
    all:await "select count(finished_at) = 4 from runs"
  end)

  describe("have one newest version,", function()
    local function version(number)
      return saga_of(("simple 'a', output = function() return %d end"):format(number))
    end
    local function output(node) return node:start({}, "?wait=60s").json.output end
    before_each(function()
      serve "simple 'a', output = function() return 1 end"
      a:edit(version(2))
      assert.equal(200, a:post("reload").status)
    end)

    it("which a reload or a rollback on either changes for both", function()
      assert.equal(2, output(b))
      assert.equal(0, b.folder:skald({ "rollback", "test" }).status)
      assert.same({ 1, 1 }, { output(a), output(b) })
    end)

    it("which an older folder does not undo, until its file is saved anew", function()
      a.folder:write(
        "sagas/new.lua",
        'local saga = require "saga"; return saga "new" { saga.wait "w" {} }'
      )
      a:post "reload"
      b.server:stop()
      b:serve():await_output "has been deployed before"
      assert.matches("skald rollback test", b:post("reload").json.notes[1])
      assert.same({ 2, 2, 202 }, { output(a), output(b), b:post("sagas/new/runs", {}).status })
      b:edit(version(3))
      b:post "reload"
      a.folder:remove "sagas/new.lua"
      a:post "reload"
      assert.same({ 3, 3, 404 }, { output(a), output(b), b:post("sagas/new/runs", {}).status })
    end)

    it("which a file that is saved anew changes, though that version was rolled back", function()
      assert.equal(0, a.folder:skald({ "rollback", "test" }).status)
      b.server:stop()
      b:serve()
      b:edit(version(2))
      b:post "reload"
      assert.equal(2, output(a))
    end)

    it("to which either can move a run that the other is driving", function()
      local id, call = begin()
      a:edit(version(3):gsub("output =", "simple 'b', %0") .. "")
      a:post "reload"
      local moving = http.send(b.server.port, "POST", "/v1/runs/" .. id .. "/migrate", {})
      process.sleep(1000)
      call.release()
      assert.same({ 200, 3 }, { http.finish(moving).status, b:settle(id).output })
    end)
  end)

  it("serve a command that has only the database's URL", function()
    serve 'simple "a"'
    local elsewhere = process.folder { ["test.lua"] = a.folder:read "sagas/test.lua" }
    elsewhere.database = all.url
    local follower = elsewhere:spawn { "runs", "--follow", "--status=completed", "--json" }
    follower:await_output "following"
    local ids = { a:start().json.id, b:start().json.id, elsewhere:json({ "run", "test.lua" }).id }
    for _, id in ipairs(ids) do
      follower:await_output((id:gsub("%-", "%%-")))
    end
    assert.same(
      { 2, "" },
      { #elsewhere:json({ "nodes" }).nodes, (elsewhere:list():gsub("test.lua", "")) }
    )
  end)

  it("show the work of both in the console of either", function()
    serve 'simple "a"'
    for _, node in ipairs { a, b, b } do
      node:start({}, "?wait=60s")
    end
    local page = require("spec.support.browser").open()
    page:visit(a.server.url .. "/")
    page:await_text(".tile", "3 in the last minute")
    page:await_text("main", ":" .. b.server.pid)
    assert.same({}, page:errors())
    assert.equal(2, #a:get("/v1/nodes").nodes)
  end)
end)

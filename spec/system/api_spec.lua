local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local project = require "spec.support.project"

local TWO =
  [[return saga "test" { input = { n = "any?" }, defaults = { timeout = "60s" }, simple "a", simple "b" }]]

local function assert_problem(reply, status, words)
  assert.same(
    { status, "application/problem+json" },
    { reply.status, reply.headers["content-type"] }
  )
  assert.matches(words, reply.json.detail, nil, true)
end

describe("the API", function()
  local p
  before_each(function() p = project.new(TWO) end)
  after_each(process.clean_up)

  it("answers 202 while a run is going and 200 once it has ended", function()
    p.mock:on("/a", "hold")
    p:serve()
    local started = p:start({ n = 1 }, "?wait=50ms", { ["Idempotency-Key"] = "k" })
    assert.same(
      { 202, "running", json.null },
      { started.status, started.json.status, started.json.ended_at }
    )
    p.mock:await_call("/a").release()
    local ended = p:start({ n = 1 }, "?wait=60s", { ["Idempotency-Key"] = '"k"' })
    assert.same({ 200, "application/json" }, { ended.status, ended.headers["content-type"] })
    assert.same(
      { started.json.id, "test", "k", "completed" },
      { ended.json.id, ended.json.saga, ended.json.key, ended.json.status }
    )
    assert.same({
      { path = "a", status = "completed", attempts = 1 },
      { path = "b", status = "completed", attempts = 1 },
    }, ended.json.steps)
    assert.same(ended.json, p:get("/v1/runs/" .. started.json.id))
    assert.same({ status = "ok" }, p:get "/healthz")
    assert.equal(ended.json.version, p:get("/v1/sagas").sagas[1].version)
  end)

  it("gives the journal, with the request and reply of a failed attempt only", function()
    p.mock:on("/b", { 400, { code = "no" } })
    p:serve()
    local path = "/v1/runs/" .. p:start({}, "?wait=60s").json.id .. "/journal"
    local events, types = p:get(path).events, {}
    for i, event in ipairs(events) do
      assert.equal(i, event.seq)
      assert.equal(i == 5, event.detail ~= nil)
      types[i] = event.type:match "_(.*)"
    end
    assert.equal(
      "started started succeeded started failed started started succeeded compensated",
      table.concat(types, " ")
    )
    assert.same({
      request = { service = "api", method = "POST", path = "/b", body = "{}" },
      reply = { status = 400, body = '{"code":"no"}' },
    }, events[5].detail)
    assert.same({ table.unpack(events, 7) }, p:get(path .. "?after=6").events)
  end)

  it("lists runs newest first, by page and by filter", function()
    p.mock:on("/b", 200, 400, 200, 400, 200)
    p:serve()
    for n = 1, 5 do
      p:start({ n = n }, "?wait=60s", { ["Idempotency-Key"] = "键" .. n })
    end
    local function numbers(query)
      local page, found = p:get("/v1/runs?" .. query), {}
      for i, run in ipairs(page.runs) do
        found[i] = run.input.n
      end
      return table.concat(found), page.next
    end
    assert.same({ "54321", json.null }, { numbers "saga=&status=&key=&after=&limit=" })
    local first, next = numbers "limit=2&saga=test"
    assert.same({ "54", "32" }, { first, (numbers("limit=2&after=" .. next)) })
    assert.equal("42", (numbers "status=compensated"))
    assert.equal("531", (numbers "status=completed&saga=test"))
    assert.equal("3", (numbers "key=%E9%94%AE3"))
    assert.equal("", (numbers "saga=other"))
  end)

  it("names the cause of bad input, and stores nothing", function()
    local port = p:serve().port
    assert_problem(
      p:start '{"n":\n oops}',
      400,
      "not valid JSON: an unexpected character at line 2, column 2"
    )
    assert_problem(p:start { m = 1 }, 422, "input.m is not a known field")
    assert_problem(p:start(("["):rep(1000000)), 400, "depth limit of 100")
    assert_problem(p:start({}, "?wait=soon"), 400, "wait must be a duration")
    assert_problem(p:start({}, "?wiat=1s"), 400, "no parameter 'wiat'")
    assert_problem(
      http.request(port, "POST", "/v1/sagas/%E6%97%A0/runs"),
      404,
      "there is no saga '无'"
    )
    assert_problem(
      http.get(port, "/v1/runs/019b7d3e-52a1-7c04-9f3b-6d1e0a47c2b8"),
      404,
      "there is no run 019b"
    )
    assert_problem(http.get(port, "/v1/runs/nope/journal"), 404, "an id is a UUID")
    assert_problem(http.get(port, "/v1/runs?status=done"), 400, "no status 'done'")
    assert_problem(http.get(port, "/v1/runs?limit=0"), 400, "limit must be")
    assert_problem(http.get(port, "/v1/runs?after=x"), 400, "after must be")
    assert_problem(http.get(port, "/v2"), 404, "no route /v2")
    assert_problem(http.get(port, "/v1/sagas/test/runs"), 405, "takes POST")
    assert.same({ {}, "" }, { p:get("/v1/runs").runs, p.mock:trail() })
  end)

  it("takes a body of 4 MiB, and refuses a larger one whether or not it has arrived", function()
    p:serve()
    local function of_size(size) return '{"n":"' .. ("x"):rep(size - 8) .. '"}' end
    assert.equal("completed", p:start(of_size(4 << 20), "?wait=60s").json.status)
    assert_problem(p:start(of_size((4 << 20) + 1)), 413, "size limit")
    assert_problem(p:start("", "", { ["Content-Length"] = "99999999999" }), 413, "size limit")
  end)

  it("refuses a start whose service has no address", function()
    p:configure ""
    assert.matches("WARN .*unknown service 'api'", p:serve().err)
    assert_problem(p:start(), 422, "unknown service 'api'")
  end)

  it("on loopback, refuses a foreign Host or Origin, and code", function()
    local port = p:serve().port
    for _, headers in ipairs {
      { Host = "evil.test" },
      { Host = "127.0.0.1.evil.test:" .. port },
      { Origin = "http://evil.test" },
      { Origin = "null" },
      { Origin = "http://127.0.0.1:1" },
    } do
      assert_problem(p:start({}, "", headers), 403, "Host or Origin")
    end
    assert.equal(
      200,
      http.get(port, "/v1/runs", { Host = "localhost:1", Origin = "http://localhost:1" }).status
    )
    assert.equal(200, http.get(port, "/v1/runs", { Host = "[::1]:1" }).status)
    assert_problem(
      http.request(port, "POST", "/v1/runs", { source = "" }),
      403,
      "needs the server's token"
    )
  end)

  it("does not listen beyond loopback without a token", function()
    local refused = p.folder:skald { "serve", "sagas", "--listen", "0.0.0.0:0" }
    assert.same({ 2, "sagas" }, { refused.status, p.folder:list() })
    assert.matches("SKALD_TOKEN", refused.err)
  end)

  it("with a token, needs it for all but health", function()
    local env = { SKALD_TOKEN = "open-sesame" }
    local server = p:serve { env = env }
    assert_problem(p:start(), 401, "needs its token")
    assert_problem(
      p:start({}, "", { Authorization = "Bearer open-sesamE" }),
      401,
      "needs its token"
    )
    assert.equal(
      202,
      p:start({}, "", { Authorization = "Bearer open-sesame", Host = "skald.test" }).status
    )
    assert.equal(200, http.get(server.port, "/healthz").status)
    assert.equal("completed", p:run({ "--server", server.url, env = env }).status)
    assert.matches("needs its token", p.folder:skald({ "runs", "--server", server.url }).err)
  end)

  it("lets go of a caller who leaves while waiting", function()
    p.mock:on("/a", "hold")
    local server = p:serve()
    local caller = process.spawn(
      "curl",
      { "-d{}", "--noproxy", "*", server.url .. "/v1/sagas/test/runs?wait=60s" }
    )
    local held = p.mock:await_call "/a"
    local function descriptors()
      return #require("skald.system").list("/proc/" .. server.pid .. "/fd")
    end
    local while_waiting = descriptors()
    caller:stop()
    process.await(function() return descriptors() < while_waiting end, "its socket to be closed")
    held.release()
    assert.equal("completed", p:settle(held.headers["saga-run"]).status)
    assert.equal(0, server:stop().status)
  end)

  describe("on SIGTERM", function()
    it("takes no new run, finishes those under way and answers their callers", function()
      p.mock:on("/a", "hold")
      local server = p:serve()
      local waiting = p:send_start({}, "?wait=60s")
      local held = p.mock:await_call "/a"
      server:signal "sigterm"
      process.await(function() return not http.get(server.port, "/healthz").status end)
      held.release()
      assert.equal("completed", http.finish(waiting).json.status)
      assert.same(
        { 0, "a b", p.folder.database and "sagas" or "sagas skald.db" },
        { server:wait().status, p.mock:trail(), p.folder:list() }
      )
    end)

    it("leaves a sleeping run for the next start", function()
      p:edit [[return saga "test" { simple "a", saga.sleep "z" { duration = "1h" } }]]
      local server = p:serve()
      local waiting = p:send_start({}, "?wait=60s")
      p.mock:await_call "/a"
      assert.equal(0, server:stop().status)
      assert.same({ 202, "waiting" }, { http.finish(waiting).status, waiting.json.status })
    end)

    it("stops at once on a second one", function()
      p.mock:on("/a", "hold")
      local server = p:serve()
      p:start()
      p.mock:await_call "/a"
      server:signal "sigterm"
      server:await_output "draining"
      assert.equal(143, server:stop().status)
    end)
  end)
end)

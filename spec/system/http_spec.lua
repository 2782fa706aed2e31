-- Calls over real sockets, through libcurl.

local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"

local ONE = [[return saga "test" { simple("a", { retries = 0, timeout = "60s" }),
  output = function(ctx) return ctx.results.a end }]]

describe("over HTTP", function()
  after_each(process.clean_up)

  it("each method goes out as written, on one connection", function()
    local p = project.new(
      [[return saga "test" { step "s" { action = function()
      api:post("/a", { b = 1, a = "é" }, { headers = { ["X-Shared"] = "call's" } })
      api:get("/b", { query = { q = "x y" } }); api:put("/c", saga.array()); api:patch("/d", 1); api:delete("/e"); api:post("/f")
    end } }]],
      [[services = { api = { url = URL .. "/base/", headers = { ["X-Shared"] = "service's" } } }]]
    )
    assert.equal(
      "completed",
      p:run({ env = { http_proxy = "http://127.0.0.1:" .. http.free_port() } }).status
    )
    local seen = {}
    for i, request in ipairs(p.mock.requests) do
      seen[i] = table.concat({
        request.method,
        request.target,
        request.headers["content-type"] or "-",
        request.headers["x-shared"],
        request.body,
      }, " ")
    end
    assert.same({
      [[POST /base/a application/json call's {"a":"é","b":1}]],
      "GET /base/b?q=x%20y - service's ",
      "PUT /base/c application/json service's []",
      "PATCH /base/d application/json service's 1",
      "DELETE /base/e - service's ",
      "POST /base/f - service's ",
    }, seen)
    assert.equal(1, #p.mock.sockets)
  end)

  for _, row in ipairs {
    { "a closed connection", "close", "timeout" },
    { "a 500", 500, "error" },
    { "a redirect", { 307, "", { Location = "/elsewhere" } }, "error" },
    { "broken JSON", { 200, '{"ok":' }, "error" },
    { "half a reply", { raw = "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{}" }, "error" },
    { "something that is not HTTP", { raw = "hello, hello, hello\r\n" }, "error" },
    { "a reply past the size limit", { 200, '"' .. ("x"):rep(5 << 20) .. '"' }, "error" },
  } do
    it(("%s is %s, and is compensated"):format(row[1], row[3]), function()
      local p = project.new(ONE)
      p.mock:on("/a", row[2])
      assert.equal(row[3], p:run().failure.kind)
      assert.equal("a undo-a", p.mock:trail())
    end)
  end

  it("no reply in time is a timeout, by the step's limit or the service's", function()
    for text, conf in pairs {
      [ONE:gsub("60s", "500ms")] = false,
      [ONE] = [[services = { api = { url = URL, timeout = "500ms" } }]],
    } do
      local p = project.new(text, conf)
      p.mock:on("/a", "hold")
      assert.equal("timeout", p:run().failure.kind)
    end
  end)

  it("a refused connection is unavailable, and is not compensated", function()
    local p = project.new(ONE)
    p.mock:close()
    local run = p:run()
    assert.same(
      { "compensated", "unavailable", "failed" },
      { run.status, run.failure.kind, run.steps[1].status }
    )
  end)

  it(
    "a participant that takes a call on a kept connection and dies is not taken for unavailable",
    function()
      local p =
        project.new [[return saga "test" { step "warm" { action = function() api:get "/warm" end },
      step "a" { retries = 0, action = function() api:post "/a" end, compensate = function() end } }]]
      p.mock:on("/a", function()
        p.mock:stop_listening()
        return "close"
      end)
      local run = p:run()
      assert.same({ "timeout", "compensated" }, { run.failure.kind, run.steps[2].status })
    end
  )

  it("text, an empty reply and headers reach the script", function()
    local p = project.new [[return saga "test" { step "a" { action = function()
      local body, response = api:get "/text"
      return { body, response.headers["X-Id"], api:get "/empty" == nil } end },
      output = function(ctx) return ctx.results.a end }]]
    p.mock:on("/text", { 200, "fine\xff", { ["Content-Type"] = "text/plain", ["x-id"] = "7" } })
    p.mock:on("/empty", { 204, "" })
    assert.same({ "fine\u{fffd}", "7", true }, p:run().output)
  end)

  it("a service that a script has renamed is a bug, not a crash", function()
    local p =
      project.new [[return saga "test" { step "a" { action = function() api.name = "x"; api:get "/" end } }]]
    assert.equal("test.lua:1: there is no service 'x'", p:run().failure.message)
  end)

  it("Retry-After sets the next attempt's time", function()
    local p = project.new [[return saga "test" { simple "a" }]]
    p.mock:on("/a", { 429, "", { ["Retry-After"] = "3600" } })
    p:serve()
    local id = p:start().json.id
    local failed = p:get("/v1/runs/" .. id .. "/journal?after=2&wait=60s").events[1]
    local time = require("skald.text").time
    assert.equal(3600000, time(failed.wake_at) - time(failed.at))
  end)

  it(
    "a service takes `concurrency` calls, queues `queue` more and refuses the rest unsent",
    function()
      local p = project.new(ONE, "services = { api = { url = URL, concurrency = 2, queue = 1 } }")
      p.mock:on("/a", "hold", "hold", 200)
      p:serve()
      local ids = { p:start().json.id, p:start().json.id, p:start().json.id }
      local refused = p:start({}, "?wait=60s").json
      assert.same(
        { "unavailable", "api POST /a: the service's queue is full" },
        { refused.failure.kind, refused.failure.message }
      )
      p.mock:await_call("/a", 2)
      assert.equal("a a", p.mock:trail())
      p.mock.requests[1].release()
      p.mock.requests[2].release()
      for _, id in ipairs(ids) do
        assert.equal("completed", p:settle(id).status)
      end
    end
  )

  it("each of many calls at once gets its own reply, on `concurrency` connections", function()
    local p, ids =
      project.new(
        [[return saga "test" { output = function(ctx) return ctx.results.a end,
      step "a" { timeout = "80s", action = function(ctx) return api:post("/a", ctx.input) end } }]],
        "services = { api = { url = URL, concurrency = 40 } }"
      ), {}
    p.mock:on("/a", "hold")
    p:serve()
    for n = 1, 50 do
      ids[n] = p:start({ n = n }).json.id
    end
    p.mock:await_call("/a", 40)
    p.mock:on("/a", function(request) return { 200, request.body } end)
    for n = 40, 1, -1 do
      p.mock.requests[n].release { 200, p.mock.requests[n].body }
    end
    for n, id in ipairs(ids) do
      assert.same({ n = n }, p:settle(id).output)
    end
    assert.same({ 50, 40 }, { #p.mock.requests, #p.mock.sockets })
  end)

  it("a secret goes to its service and nowhere else, even if the service echoes it", function()
    local p = project.new(
      ONE,
      [[services = { api = { url = URL, headers = { Authorization = "Bearer " .. env "PAY_KEY" } } }]]
    )
    p.mock:on(
      "/a",
      function(request) return { 401, { message = "bad " .. request.headers.authorization } } end
    )
    local server = p:serve { env = { PAY_KEY = "sk_live_hush" } }
    local run = p:start({}, "?wait=60s").json
    assert.equal("Bearer sk_live_hush", p.mock.requests[1].headers.authorization)
    assert.equal("bad Bearer ************", run.failure.message)
    p.mock:on("/a", function(request) return { 200, { echo = request.headers.authorization } } end)
    assert.equal("Bearer ************", p:start({}, "?wait=60s").json.output.echo)
    server:stop()
    assert.is_nil((server.err .. p.folder:read "skald.db"):find "hush")
  end)

  describe("with TLS", function()
    local function serve_tls(p, name)
      local made = process.run("openssl", {
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=" .. name,
        "-keyout",
        "key.pem",
        "-out",
        "sagas/cert.pem",
        cwd = p.folder.path,
      })
      assert.equal(0, made.status, made.err)
      local server = process.spawn("openssl", {
        "s_server",
        "-accept",
        "127.0.0.1:0",
        "-www",
        "-cert",
        "sagas/cert.pem",
        "-key",
        "key.pem",
        cwd = p.folder.path,
      })
      return server:await_output "ACCEPT 127.0.0.1:(%d+)\n"
    end

    for _, row in ipairs {
      { "a trusted certificate works", "IP:127.0.0.1", '{ ca = "cert.pem" }', "completed" },
      { "an unknown one is refused", "IP:127.0.0.1", "{}", "compensated" },
      { "one for another name is refused", "DNS:other.test", '{ ca = "cert.pem" }', "compensated" },
    } do
      it(row[1], function()
        local p =
          project.new [[return saga "test" { step "s" { retries = 0, action = function() api:get "/" end } }]]
        p:configure(
          ('services = { api = { url = "https://127.0.0.1:%s", tls = %s } }'):format(
            serve_tls(p, row[2]),
            row[3]
          )
        )
        local run = p:run()
        assert.equal(row[4], run.status)
        if run.status == "completed" then return end
        assert.equal("unavailable", run.failure.kind)
        assert.matches("certificate", run.failure.message)
      end)
    end
  end)
end)

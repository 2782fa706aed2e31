-- Too much work, and callers, participants and a system that misbehave. None stalls the rest.

local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"
local uv = require "luv"

local SAGA = [[local slow = saga.service "slow"
return saga "test" { defaults = { timeout = "80s" },
  step "s" { timeout = "500ms", retries = 0, when = function(ctx) return ctx.input.slow end, action = function() slow:get "/" end },
  simple "a", simple "z" }]]

local function close(socket) return socket:is_closing() or socket:close() end

-- A caller that sends these bytes and then nothing, and reads nothing but that it is dropped.
local function dawdle(port, bytes)
  local caller, socket = {}, uv.new_tcp()
  socket:connect("127.0.0.1", port, function()
    socket:write(bytes, function() caller.has_sent = true end)
    socket:read_start(function(_, more) caller.is_dropped = not more end)
  end)
  process.defer(function() close(socket) end)
  return caller
end

local function count(callers, state)
  local found = 0
  for _, caller in ipairs(callers) do
    found = found + (caller[state] and 1 or 0)
  end
  return found
end

describe("a server", function()
  local p
  after_each(process.clean_up)

  local function serve(conf, words, text)
    p = project.new(text or SAGA, "services = { api = URL, slow = URL }; " .. (conf or ""))
    return p:serve(words)
  end

  local function assert_works() assert.equal("completed", p:start({}, "?wait=60s").json.status) end

  for limit, input in pairs {
    ["active_runs = 3"] = {},
    ['active_bytes = "1MiB"'] = { ("x"):rep(400000) },
  } do
    it("answers 429 past " .. limit .. ", until there is room", function()
      serve("limits = { " .. limit .. " }")
      p.mock:on("/a", "hold", "hold", "hold", 200)
      local key = { ["Idempotency-Key"] = "k" }
      local ids =
        { p:start(input, "", key).json.id, p:start(input).json.id, p:start(input).json.id }
      local refused = p:start(input)
      assert.same({ 429, "1" }, { refused.status, refused.headers["retry-after"] })
      assert.matches(limit:match "%S+", refused.json.detail)
      assert.equal(ids[1], p:start(input, "", key).json.id)
      for i = 1, 3 do
        p.mock:await_call("/a", i).release()
      end
      for _, id in ipairs(ids) do
        p:settle(id)
      end
      assert_works()
      assert.equal(4, #p:get("/v1/runs").runs)
    end)
  end

  it("wakes a run that is due while new ones are being refused", function()
    serve(
      "limits = { active_runs = 1 }",
      nil,
      [[return saga "test" {
      saga.sleep "s" { duration = "1500ms", when = function(ctx) return ctx.input.naps end },
      step "a" { timeout = "80s", action = function(ctx) api:post(ctx.input.naps and "/woken" or "/a", {}) end } }]]
    )
    p.mock:on("/a", "hold")
    p:start { naps = true }
    p:start()
    assert.equal(429, p:start().status)
    p.mock:await_call "/woken"
    p.mock:await_call("/a").release()
  end)

  it(
    "sends a compensation ahead of the actions that queue, and takes it though the queue is full",
    function()
      serve "services.api = { url = URL, concurrency = 1, queue = 2 }"
      local done = p:start({}, "?wait=60s").json.id
      p.mock:on("/a", "hold", 200)
      for _ = 1, 3 do
        p:start()
      end
      local held = p.mock:await_call("/a", 2)
      p:post("runs/" .. done .. "/compensate")
      held.release()
      assert.equal("compensated", p:settle(done).status)
      assert.matches("^a z a undo%-z ", p.mock:trail())
    end
  )

  it("has descriptors for callers and runs, however many others connect and dawdle", function()
    local server, dawdlers = serve(nil, { under = { "prlimit", "--nofile=200" } }), {}
    p.mock:on("/a", "hold", 200)
    local waiting = p:send_start({}, "?wait=60s")
    local held = p.mock:await_call "/a"
    for i = 1, 400 do
      dawdlers[i] = dawdle(
        server.port,
        i % 2 == 0 and "" or "POST /v1/sagas/test/runs HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"
      )
    end
    process.await(function() return count(dawdlers, "is_dropped") >= 330 end)
    assert_works()
    held.release()
    assert.equal("completed", http.finish(waiting).json.status)
    assert.not_matches("cannot accept", server.err)
  end)

  it("answers all of many callers who wait at the bound", function()
    serve(
      nil,
      { under = { "prlimit", "--nofile=200" } },
      'return saga "test" { saga.sleep "s" { duration = "30ms" } }'
    )
    local sent = {}
    for i = 1, 300 do
      sent[i] = p:send_start({}, "?wait=60s")
    end
    for _, each in ipairs(sent) do
      assert.equal(200, http.finish(each).status)
    end
  end)

  it("drops uploads that never end before they fill its memory", function()
    local server, dawdlers = serve(), {}
    local most = "POST /v1/sagas/test/runs HTTP/1.1\r\nContent-Length: 4000001\r\n\r\n"
      .. (" "):rep(4000000)
    for i = 1, 80 do
      dawdlers[i] = dawdle(server.port, most)
    end
    process.await(function() return count(dawdlers, "is_dropped") >= 12 end)
    assert_works()
  end)

  for name, chunk in pairs {
    ["drips its reply"] = "x",
    ["never ends its reply"] = ("x"):rep(1 << 18),
  } do
    it("gives up on a participant that " .. name, function()
      local listener, timer, socket = uv.new_tcp(), uv.new_timer(), uv.new_tcp()
      listener:bind("127.0.0.1", 0)
      listener:listen(1, function()
        listener:accept(socket)
        socket:write "HTTP/1.1 200 OK\r\n\r\n"
        timer:start(1, 1, function() socket:try_write(chunk) end)
      end)
      process.defer(function() return timer:close(), close(socket), close(listener) end)
      serve(
        ("services.slow = 'http://127.0.0.1:%d'"):format(listener:getsockname().port),
        nil,
        (SAGA:gsub("500ms", #chunk > 1 and "80s" or "500ms"))
      )
      local id = p:start({ slow = true }).json.id
      assert_works()
      assert.matches(
        #chunk > 1 and "past the size limit" or "timed out",
        p:settle(id).failure.message
      )
    end)
  end

  it("does not wait for a slow lookup of a name, not even to stop", function()
    local server = serve(
      "services.slow = 'http://slow.invalid'",
      { env = process.preloading("system_faults", {}) }
    )
    local began, failure = os.time(), p:start({ slow = true }, "?wait=80s").json.failure
    assert.same(
      { "unavailable", "Resolving timed out" },
      { failure.kind, failure.message:match "Resolving timed out" }
    )
    assert_works()
    server:stop()
    assert.is_true(os.time() - began < 60, "the lookup has been waited for")
  end)

  for _, jump in ipairs { -7200, 7200 } do
    it(("keeps its timers and timeouts when the clock jumps by %d s"):format(jump), function()
      local faults = process.folder()
      serve(
        nil,
        { env = process.preloading("system_faults", { FAULTS = faults.path }) },
        [[return saga "test" {
        saga.sleep "s" { duration = "1200ms" }, simple("a", { timeout = "80s" }), output = function() return os.time() end }]]
      )
      p.mock:on("/a", "hold", 500, 200)
      local open = p:start().json.id
      local held = p.mock:await_call "/a"
      local asleep = p:start().json.id
      faults:write("clock", jump)
      assert.near(os.time() + jump, p:settle(asleep).output, 600)
      held.release()
      assert.equal(1, p:settle(open).steps[2].attempts)
    end)
  end
end)

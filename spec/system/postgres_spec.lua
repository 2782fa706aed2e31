-- Leases, an absent database, lost commits, and moving in from SQLite.

local http = require "spec.support.http"
local nodes = require "spec.support.nodes"
local postgres = require "spec.support.postgres"
local process = require "spec.support.process"
local project = require "spec.support.project"
local text = require "skald.text"
local uv = require "luv"

local TWO = [[return saga "test" { defaults = { timeout = "80s" }, simple "a", simple "b",
  output = function(ctx) return ctx.results.a end }]]

-- Passes bytes both ways, until it is told how to lose the next commit of a run. After that it
-- cuts the connection that sends the text `cuts`.
local function lossy_proxy(port)
  local proxy, listener, sockets = {}, uv.new_tcp(), {}
  local function close(socket) return socket:is_closing() or socket:close() end
  local function carry(client, server)
    local has_run, loses_answer
    client:read_start(function(_, bytes)
      if proxy.cuts and bytes and bytes:find(proxy.cuts, 1, true) and not proxy.loses then
        bytes, proxy.cuts = nil, proxy.keeps_cutting and proxy.cuts
      end
      local is_commit = has_run and proxy.loses
      has_run = bytes and bytes:find("running", 1, true) and not is_commit
      if is_commit then
        loses_answer, proxy.loses = proxy.loses == "answer", nil
      end
      if bytes and (loses_answer or not is_commit) then return server:write(bytes) end
      close(client)
      close(server)
    end)
    server:read_start(function(_, bytes)
      if bytes and not loses_answer then return client:write(bytes) end
      close(client)
      close(server)
    end)
  end
  listener:bind("127.0.0.1", 0)
  listener:listen(16, function()
    local client, server = uv.new_tcp(), uv.new_tcp()
    table.move({ client, server }, 1, 2, #sockets + 1, sockets)
    listener:accept(client)
    server:connect("127.0.0.1", port, function() carry(client, server) end)
  end)
  process.defer(function()
    for _, socket in ipairs { listener, table.unpack(sockets) } do
      close(socket)
    end
  end)
  proxy.port = listener:getsockname().port
  return proxy
end

describe("on PostgreSQL", function()
  local cluster
  setup(function() cluster = postgres.cluster() end)
  teardown(process.clean_up)
  after_each(function() process.clean_up(cluster.cleanups) end)

  local function begin(conf)
    local all = nodes.new(cluster.url, TWO, conf)
    local a, b = all:add(), all:add()
    all.mock:on("/a", "hold", { 200, { from = "the second" } })
    return all, a, b, a:start().json.id, all.mock:await_call "/a"
  end

  it(
    "a dead node's run goes on elsewhere under the same key, and answers a signal sent meanwhile",
    function()
      local all, a, b, id, call = begin()
      a.server:stop "sigkill"
      local signal = http.send(b.server.port, "POST", "/v1/runs/" .. id .. "/signals/none", {})
      assert.equal(call.key, all.mock:await_call("/a", 2).key)
      assert.truthy(({ bad_signal = true, wrong_state = true })[http.finish(signal).json.code])
      assert.same({ "completed", "a a b" }, { b:settle(id).status, all.mock:trail() })
    end
  )

  it("a node that was frozen records nothing, and then works again", function()
    local all, a, b, id, call = begin 'lease = "1s"'
    all.mock:on("/b", "hold", 200)
    a.server:signal "sigstop"
    all.mock:await_call("/a", 2) -- the signal takes a moment, in which a reply could be recorded
    call.release { 200, { from = "the first" } }
    local open = all.mock:await_call "/b"
    a.server:signal "sigcont"
    a.server:await_output "lease has run out"
    all:await "select count(*) = 2 from nodes"
    open.release()
    assert.same({ { from = "the second" }, "a a b" }, { a:settle(id).output, all.mock:trail() })
    assert.same(a:get("/v1/runs/" .. id), b:get("/v1/runs/" .. id))
    assert.equal("completed", a:start({}, "?wait=60s").json.status)
  end)

  it("a node that loses its lease hangs up on its open calls, and sends no queued one", function()
    local all = nodes.new(
      cluster.url,
      'return saga "test" { simple("a", { timeout = "80s" }) }',
      'lease = "1s"; services.api = { url = URL, concurrency = 40 }'
    )
    local a, ids = all:add(), {}
    all.mock:on("/a", "hold")
    for n = 1, 60 do
      ids[n] = a:start().json.id
    end
    all.mock:await_call("/a", 40)
    all.mock:on("/a", 200)
    a.server:signal "sigstop"
    process.sleep(1500)
    a.server:signal "sigcont"
    a.server:await_output "lease has run out"
    for _, id in ipairs(ids) do
      assert.equal("completed", a:settle(id).status)
    end
    for n = 1, 40 do
      assert.is_true(all.mock.sockets[n]:is_closing())
    end
    assert.equal(40 + 60, #all.mock.requests)
  end)

  it(
    "a node that gets SIGTERM hands over without waiting for its lease, and answers its caller",
    function()
      local all, a, _, id, call = begin 'lease = "1h"'
      local waiting = http.send(a.server.port, "GET", "/v1/runs/" .. id .. "?wait=60s")
      a:get("/v1/runs/" .. id)
      a.server:signal "sigterm"
      all:await "select count(*) = 1 from nodes where role = 3"
      call.release()
      local next_call = all.mock:await_call "/b"
      assert.not_matches(":" .. a.server.port, next_call.headers["saga-callback"])
      assert.same(
        { "completed", 0, "a b" },
        { http.finish(waiting).json.status, a.server:wait().status, all.mock:trail() }
      )
      assert.equal("1", all:sql "select count(*) from nodes")
    end
  )

  it("a node whose clock is wrong goes by the database's", function()
    local all = nodes.new(
      cluster.url,
      'return saga "test" { deadline = "1m", saga.sleep "s" { duration = "10m" } }'
    )
    local a = all:add()
    local id = a:start().json.id
    local faults = process.folder { clock = "86400" }
    local env = process.preloading("system_faults", { FAULTS = faults.path })
    local ahead = all:add(nil, { env = env })
    assert.equal("waiting", ahead:get("/v1/runs/" .. id .. "?wait=300ms").status)
    assert.near(text.now(), text.time(ahead:start().json.created_at), 3600000)
    assert.not_matches("is gone", ahead.server.err)
    assert.are_not.equal(os.date "!%F", ahead.server.err:sub(1, 10))
    faults:write("clock", "93600")
    assert.near(text.now(), text.time(ahead:start().json.created_at), 3600000)
  end)

  it("nodes answer 503 while it is away, and go on by themselves", function()
    local all, a, b, id, call = begin()
    cluster:crash()
    call.release()
    b.server:await_output "out of touch"
    for _, reply in ipairs {
      b:start(),
      b:post("runs/" .. id .. "/cancel"),
      http.get(b.server.port, "/healthz"),
    } do
      assert.equal(503, reply.status)
    end
    assert.equal(200, http.get(b.server.port, "/metrics").status)
    a.server:await_output "cannot write"
    assert.equal("a", all.mock:trail())
    cluster:start()
    all:await "select count(*) = 1 and count(finished_at) = 1 from runs"
    assert.equal("a a b", all.mock:trail())
    process.await(function() return http.get(b.server.port, "/healthz").status == 200 end)
  end)

  local function behind_proxy(all)
    local proxy = lossy_proxy(tonumber(cluster.port))
    return all:add(nil, { "--db", (all.url:gsub(cluster.port, proxy.port, 1)) }), proxy
  end

  for _, lost in ipairs { "answer", "commit" } do
    it(
      ("a start whose %s is lost with the connection is stored once, and acknowledged"):format(lost),
      function()
        local all = nodes.new(cluster.url, TWO)
        local a, proxy = behind_proxy(all)
        proxy.loses = lost
        assert.equal("completed", a:start({}, "?wait=60s").json.status)
        assert.same(
          { "1", "a b" },
          { all:sql "select count(*) from runs", all.mock:trail(), proxy.loses }
        )
      end
    )
  end

  it("a commit that cannot even be read back is a 503, and is not written again", function()
    local all = nodes.new(cluster.url, TWO)
    local a, proxy = behind_proxy(all)
    proxy.loses, proxy.cuts = "answer", "select batch from writers"
    assert.equal(503, a:start({}, "", { ["Idempotency-Key"] = "k" }).status)
    assert.equal("completed", a:start({}, "?wait=60s", { ["Idempotency-Key"] = "k" }).json.status)
    assert.same({ "1", "a b" }, { all:sql "select count(*) from runs", all.mock:trail() })
  end)

  it("a node that can do all but commit says so, and leaves its work to the others", function()
    local all = nodes.new(
      cluster.url,
      'return saga "test" { saga.sleep "s" { duration = "1100ms" } }',
      'lease = "1s"'
    )
    local a, proxy = behind_proxy(all)
    local b = all:add()
    proxy.cuts, proxy.keeps_cutting = "select batch from writers", true
    all:sql "select pg_terminate_backend(pid) from pg_stat_activity where application_name ~ '^skald [0-9]'"
    for _ = 1, 20 do
      b:start()
    end
    all:await "select count(finished_at) = 20 from runs"
    assert.equal(503, http.get(a.server.port, "/healthz").status)
    proxy.cuts = nil
    process.await(function() return a:start().status == 202 end)
  end)

  it("a commit is synced, whatever the database's default", function()
    local all = nodes.new(cluster.url, TWO)
    local a = all:add()
    all:sql(("alter database %s set synchronous_commit = off"):format(all.url:match "[^/]*$"))
    all:sql "alter table journal add synced text default current_setting('synchronous_commit')"
    a.server:stop()
    a:run()
    assert.equal("on", all:sql "select distinct synced from journal")
  end)

  it("trouble is named, and a password never shown", function()
    local all, p = nodes.new(cluster.url, TWO), project.new(TWO)
    for _, row in ipairs {
      { all.url:gsub("skald@", "skald:hunter2@") .. "", 2, "no tables of Skald's" },
      { "host=127.0.0.1 password=hunter2", 2, "or a URL such as" },
      { "postgres:/u:hunter2@127.0.0.1/x", 2, "or a URL such as" },
      { all.url .. "?password=hunter2&sslmod=x", 2, "does not take this URL" },
      { ("postgres://u:hunter2@127.0.0.1:%d/x"):format(http.free_port()), 4, "Connection refused" },
    } do
      local child = p.folder:skald { "runs", "--db", row[1] }
      assert.same(
        { row[2], row[3] },
        { child.status, child.err:match(row[3]), child.err:match "hunter2" },
        child.err
      )
    end
    all:project():run()
    all:sql "update cluster set format = 99"
    assert.matches("from a newer Skald", p.folder:skald({ "runs", "--db", all.url }).err)
  end)

  it("`copy` brings everything from SQLite, and the runs go on", function()
    local p = project.new [[return saga "test" { lock = function(ctx) return ctx.input.lock end,
      step "n" { action = function(ctx) ctx:label("n", ctx.key) end }, simple("a", { timeout = "80s" }), simple "z" }]]
    local function start(key, input, query)
      return p:start(input, query, { ["Idempotency-Key"] = key }).json.id
    end
    p.folder:sql("skald.db", ".read " .. process.ROOT .. "/spec/fixtures/format-1.sql")
    p:serve()
    p.mock:on("/z", 400, 200)
    p.mock:on("/undo-a", 403, 200)
    local stuck = start("parked", {}, "?wait=60s")
    p.mock:on("/a", "hold", 200)
    local holder, queued = start("holder", { lock = "l" }), start("queued", { lock = "l" })
    local open = p.mock:await_call("/a", 2)
    p:post "services/api/pause"
    local to = postgres.new_database(cluster.url)
    assert.matches("is using the file", p.folder:skald({ "copy", "--to", to }).err)
    p.server:stop "sigkill"

    local terminal = process.spawn_on_terminal(
      ("%s copy --from skald.db --to %s"):format(process.SKALD, to),
      p.folder.path
    )
    assert.matches("copied 8 runs", terminal:wait().out)
    assert.matches("has sagas or runs already", p.folder:skald({ "copy", "--to", to }).err)
    for _, words in ipairs {
      "runs",
      "dead-letters",
      "versions",
      "services",
      "show stuck",
      "runs --label n=holder",
    } do
      local function printed(database)
        return process.run("sh", {
          "-c",
          ("%s %s --json --db %s"):format(process.SKALD, words, database),
          cwd = p.folder.path,
        }).out
      end
      assert.same({ printed "skald.db", "{" }, { printed(to), printed(to):sub(1, 1) })
    end

    p:serve { "--db", to }
    assert.equal(holder, start("holder", { lock = "l" }))
    p:post "services/api/resume"
    assert.equal("completed", p:settle(queued).status)
    assert.same(
      { open.key, "completed" },
      { p.mock:calls_to("/a")[3].key, p:settle(holder).status }
    )
    assert.equal("compensated", p:post("runs/" .. stuck .. "/retry?wait=60s").json.status)
  end)
end)

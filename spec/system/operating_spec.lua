-- Failure kinds, operators, alerts and callbacks, with the real binary, sockets and SIGKILL.

local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"
local text = require "skald.text"

local CONF =
  'services = { api = URL, pager = URL .. "/alerts" }; alerts = { service = "pager", window = "100ms" }'

local function saga_of(body, conf)
  return project.new(
    ('return saga "test" { defaults = { backoff = "1ms" }, %s }'):format(body),
    conf or CONF
  )
end

local function call_back(request, body)
  local port, target = request.headers["saga-callback"]:match ":(%d+)(/.*)"
  return http.request(tonumber(port), "POST", target, body)
end

-- On the same port, where callback URLs lead.
local function kill_and_restart(p)
  p.server:stop "sigkill"
  p:serve { "--listen", "127.0.0.1:" .. p.server.port }
end

local function await_status(p, id, status)
  process.await(function() return p:get("/v1/runs/" .. id).status == status end, status)
end

local function act(p, path, body) return http.request(p.server.port, "POST", "/v1/" .. path, body) end

describe("over real HTTP", function()
  after_each(process.clean_up)

  for _, row in ipairs {
    {
      kind = "timeout",
      answer = 408,
      retries = 3,
      compensated = true,
      level = "WARN",
      redriven = true,
    },
    {
      kind = "error",
      answer = 502,
      retries = 2,
      compensated = true,
      level = "ERROR",
      redriven = true,
    },
    { kind = "unavailable", answer = 429, retries = 5, level = "ERROR", redriven = true },
    { kind = "conflict", answer = 412, retries = 1, level = "WARN", new_key = true },
    { kind = "rejected", answer = 403, retries = 0, level = "CRITICAL" },
    {
      kind = "bug",
      answer = { 200, { boom = true } },
      retries = 0,
      compensated = true,
      level = "CRITICAL",
    },
  } do
    local BODY = [[step "s" { action = function() assert(not api:post("/a").boom) end,
      compensate = function() assert(not api:post("/undo").boom) end }, simple "z"]]

    it(("an action that fails with %s has %d retries"):format(row.kind, row.retries), function()
      local p = saga_of(BODY)
      p.mock:on("/a", row.answer)
      local run, calls = p:run(), p.mock:calls_to "/a"
      assert.same(
        { "compensated", row.kind, row.retries + 1 },
        { run.status, run.failure.kind, #calls }
      )
      assert.equal(row.compensated and 1 or 0, #p.mock:calls_to "/undo")
      assert.equal(row.new_key or false, calls[1].key ~= calls[#calls].key)
      assert.equal(row.kind == "bug" and 1 or 0, #p.mock:calls_to "/alerts")
    end)

    it(
      ("a compensator that fails with %s is a dead letter, with a %s alert"):format(
        row.kind,
        row.level
      ),
      function()
        local p = saga_of(BODY)
        p.mock:on("/z", 400)
        p.mock:on("/undo", row.answer)
        local server = p:serve()
        local run = p:start({}, "?wait=60s").json
        assert.same({ "stuck", row.retries + 1 }, { run.status, #p.mock:calls_to "/undo" })
        local letter, alert =
          p:get("/v1/dead-letters").dead_letters[1], p.mock:await_call("/alerts").json
        assert.same(
          { run.id, row.kind, row.level, run.id },
          { letter.run, letter.kind, alert.level, alert.run }
        )
        server:await_output(
          row.level .. " +test %S+: s %(compensate%) is a dead letter: " .. row.kind
        )
        assert.equal(row.redriven or false, type(letter.redrive_at) == "string")
        if row.redriven then
          assert.near(30000, text.time(letter.redrive_at) - text.time(letter.parked_at), 7500)
        end
      end
    )
  end

  it("alerts reach the log while the webhook is down", function()
    local p = saga_of 'step "s" { action = function(ctx) error(ctx.input.why) end }'
    p.mock:on("/alerts", 500)
    local server = p:serve()
    for _, why in ipairs { "first", "second" } do
      p:start { why = why }
      server:await_output("CRITICAL [^\n]*" .. why .. ".*")
      server:await_output "cannot deliver an alert to 'pager'"
    end
  end)

  it("a callback works under `skald run`, whose port takes nothing else", function()
    local p = saga_of 'simple "a", output = function(ctx) return ctx.results.a end'
    p.mock:on("/a", 202)
    local child = p:spawn_run()
    local request = p.mock:await_call "/a"
    assert.equal(
      404,
      http.get(tonumber(request.headers["saga-callback"]:match ":(%d+)"), "/v1/runs").status
    )
    assert.equal(200, call_back(request, { ok = true, result = "好" }).status)
    assert.equal(0, child:wait().status)
    assert.matches('callback a.*completed in.*"好"', child.out)
  end)

  it("a `skald run` that takes over a waiting step asks again, at its own address", function()
    local p = saga_of 'simple("a", { retries = 0 })'
    p.mock:on("/a", 202)
    local first = p:spawn_run { "--key", "k" }
    first:await_output "waiting"
    first:stop "sigkill"
    local second = p:spawn_run { "--key", "k" }
    local again = p.mock:await_call("/a", 2)
    call_back(again, { ok = true })
    assert.same({ 0, p.mock.requests[1].key }, { second:wait().status, again.key })
  end)

  it("a callback needs no token, and comes to the public address", function()
    local p =
      saga_of('simple "a"', 'services = { api = URL }; callback_url = "https://sagas.test/skald/"')
    p.mock:on("/a", 202)
    local token = { Authorization = "Bearer t" }
    local server = p:serve { env = { SKALD_TOKEN = "t" } }
    p:start({}, "", token)
    local target = p.mock
      :await_call("/a").headers["saga-callback"]
      :match "^https://sagas%.test/skald(/v1/callbacks/.*)"
    assert.equal(404, http.request(server.port, "POST", target .. "0", { ok = true }).status)
    assert.equal(404, http.get(server.port, "/v1/callbacks/../runs").status)
    assert.is_true(
      http.request(server.port, "POST", target, { ok = true }, { Host = "sagas.test" }).json.counted
    )
  end)

  it("a slow participant holds up no run that uses another", function()
    local p = project.new(
      [[local slow = saga.service "slow"
        return saga "test" { step "s" { timeout = "60s", action = function(ctx) (ctx.input.slow and slow or api):post "/a" end } }]],
      'services = { api = URL, slow = { url = URL .. "/slow", concurrency = 4 } }'
    )
    p.mock:on("/slow/a", "hold")
    local server = p:serve()
    for _ = 1, 40 do
      p:start { slow = true }
    end
    assert.same(
      { "completed", 4 },
      { p:start({}, "?wait=60s").json.status, #p.mock:calls_to "/slow/a" }
    )
    server:stop "sigkill"
  end)
end)

describe("the operator's commands", function()
  local p
  before_each(function()
    p = saga_of 'simple "a", simple "b", simple "c"'
    p.mock:on("/c", 400)
    p.mock:on("/undo-b", { 403, { code = "closed", message = "the account is closed" } })
  end)
  after_each(process.clean_up)

  it("say what is owed and what to type, and that command works with no server", function()
    local out = p:spawn_run({ "--db", "my db" }):wait().out
    local shown = p.folder:skald({ "show", out:match "^test (%S+)", "--db", "my db" }).out
    assert.matches(
      "owed\n  b: its compensation is owed. It waits for an operator.\n    rejected %(closed%): the account is closed\n",
      shown
    )
    assert.matches(
      "after that: a\n.*skald retry %S+ %-%-db 'my db'\n.*skald skip %S+ %-%-reason",
      shown
    )
    local command = process.SKALD .. out:match "skald( retry [^\n]*)"
    assert.equal(3, process.run("sh", { "-c", command, cwd = p.folder.path }).status)
    p.mock:on("/undo-b", 200)
    local retried = process.run("sh", {
      "-c",
      command .. " --reason reopened",
      cwd = p.folder.path,
      env = { USER = "ana", SUDO_USER = "ana" },
    })
    assert.equal(0, retried.status)
    assert.matches(
      "^  operator b %(compensator%)  retried by ana: reopened\n  undone +b.*undone +a.*compensated in",
      retried.out
    )
  end)

  it(
    "store an action when they lack the services, and send nothing when they are refused",
    function()
      p:run { "--key", "k" }
      assert.matches("needs a %-%-reason", p.folder:skald({ "skip", "k" }).err)
      local skipped = p.folder:skald { "skip", "k", "--reason", "paid by hand", "--by", "ana" }
      assert.same({ 0, "a b c undo-b" }, { skipped.status, (p.mock:trail():gsub(" alerts", "")) })
      assert.matches(
        "this is stored, but the run cannot go on here: .*unknown service 'api'",
        skipped.err
      )
      assert.equal(2, p.folder:skald({ "cancel", "k", "--config", "sagas" }).status)
      assert.same({}, p.mock:calls_to "/undo-a")
      assert.equal("compensated", p.folder:json({ "retry", "k", "--config", "sagas" }).status)
    end
  )

  it("cancel a run through a server, and report a refusal", function()
    p:edit [[return saga "test" { simple "a", saga.sleep "z" { duration = "1h" } }]]
    p:serve()
    local id = p:start().json.id
    await_status(p, id, "waiting")
    local run, status = p.folder:json { "cancel", id, "--reason", "客户来电" }
    assert.same({ 0, "compensated", "客户来电" }, { status, run.status, run.failure.message })
    local again = p.folder:skald { "cancel", id }
    assert.same({ 2, "skald: the run has ended: it is compensated\n" }, { again.status, again.err })
  end)

  for _, served in ipairs { true, false } do
    it(
      "list and replay dead letters, " .. (served and "through a server" or "with no server"),
      function()
        p:serve()
        for _ = 1, 5 do
          p:start({}, "?wait=60s")
        end
        if not served then p.server:stop() end
        local listed = p.folder:skald({ "dead-letters", "--limit", "2" }).out
        assert.matches(
          "^COUNT .*\n5 +test +b %(compensate%) .* rejected %(closed%): the account is closed\n\nRUN .*manual\n.*manual\nthere are more",
          listed
        )
        assert.equal(
          "no dead letters\n",
          p.folder:skald({ "dead-letters", "--kind", "timeout" }).out
        )
        p.mock:on("/undo-b", 403, 200)
        local replay =
          p.folder:skald { "dead-letters", "replay", "--code", "closed", "--config", "sagas" }
        assert.same(
          { 3, "5 of 5 replayed: 4 settled, 1 stuck again\n" },
          { replay.status, replay.out:match "[^\n]*\n$" }
        )
        assert.equal(1, p.folder:json({ "dead-letters" }).total)
      end
    )
  end

  it("draw a replay's progress on a terminal, where Ctrl-C stops it #sqlite", function()
    p:serve()
    for _ = 1, 4 do
      p:start({}, "?wait=60s")
    end
    p.mock:on("/undo-b", 200)
    local command = "exec " .. process.SKALD .. " dead-letters replay --rate 0.01"
    local terminal = process.spawn_on_terminal(command, p.folder.path)
    terminal:await_output "█.*░.* 1 of 4 replayed"
    terminal.stdin:write "\3"
    assert.equal(130, terminal:wait().status)
    terminal.stdin:close()
    assert.same(
      { 3, "0" },
      { p:get("/v1/dead-letters").total, p.folder:sql("skald.db", "select count(*) from records") }
    )
  end)
end)

describe("SIGKILL in the middle of", function()
  after_each(process.clean_up)

  it("a degraded dead letter's wait loses no redrive", function()
    local p =
      saga_of 'simple "a", simple("b", { compensation = { retries = 0, redrive = "1s", degrade = true } }), simple "c"'
    p.mock:on("/c", 400)
    p.mock:on("/undo-b", 500)
    p:serve()
    local id = p:start({}, "?wait=60s").json.id
    kill_and_restart(p)
    p.mock:on("/undo-b", 200)
    process.await(function() return not p:get("/v1/dead-letters").dead_letters[1] end)
    assert.same({ "compensated", 1 }, { p:settle(id).status, #p.mock:calls_to "/undo-a" })
  end)

  for action, ending in pairs { retry = "undo-b undo-b undo-a", skip = "undo-a undo-a" } do
    it("an operator's " .. action .. " loses nothing of it", function()
      local p = saga_of('simple "a", simple "b", simple "c"', "services = { api = URL }")
      p.mock:on("/c", 400)
      p.mock:on("/undo-b", 400, "hold", 200)
      p.mock:on("/undo-a", action == "skip" and "hold" or 200, 200)
      p:serve()
      local id = p:start({}, "?wait=60s").json.id
      assert.equal(200, act(p, "runs/" .. id .. "/" .. action, { reason = "r" }).status)
      process.await(function() return #p.mock.requests == 5 end)
      kill_and_restart(p)
      assert.same(
        { "compensated", "a b c undo-b " .. ending },
        { p:settle(id).status, p.mock:trail() }
      )
    end)
  end

  it("a replay leaves no letter behind", function()
    local p = saga_of 'simple "a", simple "b"'
    p.mock:on("/b", 400)
    p.mock:on("/undo-a", 400)
    p:serve()
    for _ = 1, 20 do
      p:start({}, "?wait=60s")
    end
    p.mock:on("/undo-a", 200)
    act(p, "dead-letters/replay", { rate = 20 })
    p.mock:await_call("/undo-a", 23)
    kill_and_restart(p)
    process.await(function() return #p:get("/v1/runs?status=compensated").runs == 20 end)
  end)

  it("an alert's or a notice's delivery has it delivered again", function()
    local p = saga_of(
      'step "s" { action = function() error "oops" end }',
      CONF .. '; services.shop = URL .. "/ended"'
    )
    p.mock:on("/alerts", "hold", 200)
    p.mock:on("/ended", "hold", 200)
    p:serve()
    assert.equal("unknown_service", p:start({}, "?notify=nobody").json.code)
    local id = p:start({}, "?notify=shop").json.id
    p.mock:await_call "/alerts"
    p.mock:await_call "/ended"
    kill_and_restart(p)
    assert.same(
      { id, id },
      { p.mock:await_call("/alerts", 2).json.run, p.mock:await_call("/ended", 2).json.id }
    )
  end)

  it("a cancel, or the wait for a deadline, still probes and compensates the open step", function()
    for kind, deadline in pairs { cancelled = "1h", deadline = "500ms" } do
      local p = saga_of(
        ('deadline = "%s", simple("a", { timeout = "60s", probe = function() return api:get("/probe").txn end })'):format(
          deadline
        )
      )
      p.mock:on("/a", "hold")
      p:serve()
      local id = p:start().json.id
      p.mock:await_call "/a"
      if kind == "cancelled" then act(p, "runs/" .. id .. "/cancel") end
      p.server:stop "sigkill"
      process.sleep(600)
      p:serve()
      assert.same({ kind, "a probe undo-a" }, { p:settle(id).failure.kind, p.mock:trail() })
    end
  end)

  it("a pivot, its probe, a confirm or a detached step only ever goes forward", function()
    local p = saga_of [[simple("a", { confirm = function() api:post "/confirm" end }),
      simple("p", { pivot = true, probe = function() return api:get("/probe").txn end }),
      step "tell" { detach = true, action = function() api:post "/tell" end }]]
    p.mock:on("/p", "hold")
    p.mock:on("/probe", "hold", { 200, { txn = 1 } })
    p.mock:on("/confirm", "hold", 200)
    p.mock:on("/tell", "hold", "hold", 200)
    p:serve()
    local id = p:start().json.id
    for _, path in ipairs { "/p", "/probe", "/confirm" } do
      p.mock:await_call(path)
      assert.equal(409, act(p, "runs/" .. id .. "/cancel").status)
      kill_and_restart(p)
    end
    assert.equal("completed", p:settle(id).status)
    p.mock:await_call("/tell", 2)
    kill_and_restart(p)
    p.mock:await_call("/tell", 3)
    assert.same({ 1, 2 }, { #p.mock:calls_to "/p", #p.mock:calls_to "/confirm" })
  end)

  it("the wait for a callback keeps its URL good, in both directions", function()
    local p = saga_of 'simple "a", simple "b"'
    p.mock:on("/a", 202)
    p.mock:on("/b", 400)
    p.mock:on("/undo-a", 202)
    p:serve()
    local id = p:start().json.id
    for _, path in ipairs { "/a", "/undo-a" } do
      local request = p.mock:await_call(path)
      process.await(function() return p:get("/v1/runs/" .. id).steps[1].status == "waiting" end)
      kill_and_restart(p)
      assert.is_true(call_back(request, { ok = true }).json.counted)
    end
    assert.same({ "compensated", "a b undo-a" }, { p:settle(id).status, p.mock:trail() })
  end)

  it("a pause or an outage keeps the calls held, and then they go on", function()
    local p = saga_of(
      'simple("a", { retries = 1 })',
      'services = { api = { url = URL, breaker = { failures = 2, wait = "50ms" } } }'
    )
    p:serve()
    assert.matches("no service 'apj'", p.folder:skald({ "pause", "apj" }).err)
    assert.equal(
      "service 'api' is paused: its calls are held\n",
      p.folder:skald({ "pause", "api", "--reason", "upgrade" }).out
    )
    local ids = { p:start().json.id, p:start().json.id, p:start().json.id }
    kill_and_restart(p)
    await_status(p, ids[3], "waiting")
    assert.matches("api +paused +by .*: upgrade\n", p.folder:skald({ "services" }).out)
    assert.equal("", p.mock:trail())
    p.mock:on("/a", "hold", "hold", "hold", 503)
    p.folder:skald { "resume", "api" }
    p.mock:await_call("/a", 3)
    for i = 1, 3 do
      p.mock.requests[i].release(503)
    end
    p.mock:await_call("/a", 12)
    assert.matches("api +failing", p.folder:skald({ "services" }).out)
    p.server:stop "sigkill"
    p.mock:on("/a", 200)
    p:serve()
    process.await(function() return #p:get("/v1/runs?status=completed").runs == 3 end)
  end)
end)

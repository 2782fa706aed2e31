local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"

local TWO =
  [[return saga "test" { defaults = { timeout = "60s" }, simple "a", simple "b", output = function(ctx) return ctx.input end }]]

describe("the REPL", function()
  local p
  before_each(function() p = project.new(TWO) end)
  after_each(process.clean_up)

  local function piped(input, ...) return p.folder:skald { "repl", "sagas", stdin = input, ... } end

  describe("on a pipe", function()
    it("evaluates line by line, keeps going after an error, and then exits with 1", function()
      local child = piped(table.concat({
        "\xef\xbb\xbf1 + 1, 'é\\27', nil\r",
        "local t = { 3, n = saga.null,",
        "  ['名'] = { 0.1 } }",
        "t.self = t",
        "t",
        "t.x.y",
        "oops oops",
        "for i = 1, 2 do",
        "  print(i)",
        "end",
        "local function double(n) return n * 2 end",
        "double(_[1])",
      }, "\n"))
      assert.equal(
        '2, "é\\x1b", nil\n{ 3, n = saga.null, self = {...}, ["名"] = { 0.1 } }\n1\n2\n6\n',
        child.out
      )
      assert.matches(
        "^error: repl:1: attempt to index a nil value.*\nerror: repl:1: syntax error near 'oops'\n$",
        child.err
      )
      assert.same({ 1, 0, 7, 1, 1, 3 }, {
        child.status,
        piped("help()").status,
        piped("exit(7)\nerror()").status,
        piped("if true then").status,
        piped("error()\nexit()").status,
        piped("local n <const> = 3\nexit(n)").status,
      })
    end)

    it("suggests a skip that works, with several dead letters", function()
      p:edit [[return saga "test" { saga.parallel "p" { simple "a", simple "b" }, simple "z" }]]
      p.mock:on("*", 400)
      p.mock:on("/a", 200)
      p.mock:on("/b", 200)
      local suggested = piped('run "test"').out:match "skip%b()"
      local child = piped(suggested)
      assert.same({ 0, 1 }, { child.status, p.folder:json({ "dead-letters" }).total })
    end)

    it("runs sagas, and has the command line's operations", function()
      p.mock:on("/b", 200, 400)
      p.mock:on("/undo-a", 400)
      local child = piped [[
        r = run("test", { n = 9007199254740993 }, { key = "k" })
        print("first", r.status, r.output.n, r.failure)
        s = start("test")
        print("second", s.status, s:wait().status, #runs { status = "stuck" }, dead_letters()[1].step)
        print("third", skip(s, { reason = "by hand" }).status, s.status, show("k").id == r.id)
        runs { limit = 1 }
        runs { statsu = "x" }
        run "tset"
        pause("api"); print("fourth", services()[1].status, versions("test")[1].live_runs)
      ]]
      assert.matches("\n  ok +a.*\nfirst\tcompleted\t9007199254740993\tnil\n", child.out)
      assert.matches(
        'retry%("%S+"%).*\nsecond\trunning\tstuck\t1\ta\n.*\nthird\tcompensated\tcompensated\ttrue\nID +SAGA',
        child.out
      )
      assert.matches("\nfourth\tpaused\t0\n", child.out)
      assert.matches("did you mean 'status'.*there is no saga 'tset'", child.err)
    end)

    it("calls a service by hand, with the server's settings", function()
      p:configure 'services = { api = { url = URL, headers = { X = "set" } } }'
      p.mock:on("/x/a%20b", { 200, { n = 1 } }, 404)
      local child =
        piped 'api = service "api"\napi:post("/x/{id}", { 1 }, { path = { id = "a b" } })\napi:get "/x/a b"\napi:get "/.."'
      assert.same(
        { "{ n = 1 }, 200\n", "set", "[1]", 2 },
        { child.out, p.mock.requests[1].headers.x, p.mock.requests[1].body, #p.mock.requests }
      )
      assert.matches("api answered 404.*could leave its service", child.err)
    end)

    it(
      "runs a typed saga from its own text, which deploys nothing and survives a restart",
      function()
        p.mock:on("/typed", "hold", 200)
        local child = p.folder:spawn {
          "repl",
          "sagas",
          keep_stdin = true,
          stdin = [[
        local api, fee = saga.service "api", 5
        run(saga "x" { step "a" { action = function() return fee end } })
        start(saga "test" {
          step "a" { timeout = "60s", action = function(ctx) local fee = 2; return api:post("/typed", { fee = fee }) end },
        }, {}, { key = "k" })
      ]],
        }
        p.mock:await_call "/typed"
        assert.matches("saga 'x' uses 'fee' from outside its own text", child:stop("sigkill").err)
        child.stdin:close()
        p:serve()
        assert.equal('{"fee":2}', p.mock:await_call("/typed", 2).body)
        assert.equal(2, #p:start({}, "?wait=60s").json.steps)
      end
    )

    it(
      "attaches to a server, by its database or its URL, and evaluates in its own process",
      function()
        local server = p:serve()
        for _, child in ipairs {
          piped 'print(run("test").id, os.exit(0))',
          p.folder:skald { "repl", "--server", server.url, stdin = 'run "test"' },
        } do
          assert.same({ 0, "" }, { child.status, child.err })
        end
        assert.equal(2, #p:get("/v1/runs?status=completed").runs)
      end
    )

    it("takes a retyped saga for the latest, unless told to stay", function()
      local child = piped [[
        saga "q" { step "a" { action = print }, output = function() return 1 end }
        r, s = stepping(_), stepping(_)
        saga "q" { step "a" { action = print }, output = function() return 2 end }
        print("outputs", r:continue().output, s:continue({ latest = false }).output)
        a = saga "q" { step "a" { action = print } }; b = saga "q" { step "b" { action = print } }
      ]]
      assert.matches("outputs\t2\t1\n", child.out)
      assert.matches("named twice", child.err)
    end)

    it("reloads while the user's code runs", function()
      local input = 'print "go"; io.flush(); while true do end\n'
      local child = p.folder:spawn { "repl", "sagas", stdin = input }
      process.await(function() return child.out:find "go" end, "the loop")
      p:edit 'return saga "test" { simple "c" }'
      process.await(function() return child.err:find "is now version" end, "the reload")
      assert.matches("up to date", p.folder:skald({ "reload" }).out)
    end)

    it("sends signals, as the command line does, and they survive SIGKILL", function()
      p:edit [[return saga "test" { saga.wait "one" {}, saga.wait "two" {},
        output = function(ctx) return ctx.results.one.n + ctx.results.two.n end }]]
      p:serve()
      local id = p:start().json.id
      http.request(p.server.port, "POST", "/v1/runs/" .. id .. "/signals/two", '{"n":2}')
      p.server:stop "sigkill"
      assert.matches(
        "signal +the run +one.*completed",
        p.folder:skald({ "signal", id, "one", '{"n":1}' }).out
      )
      local child = piped [[r = start "test"
        saga "x" { saga.wait "go" {}, output = function(ctx) return ctx.results.go.n end }
        print("output", start(_):signal("go", { n = 4 }, { key = "k" }).output)
        print("early", r:signal("two").status, start("test"):signal("one").status)
        print("stepped", stepping(_):signal("go", { n = 5 }).output)
        signal(typo, "one")
        r:signal "three"]]
      assert.matches("output\t4\n.*early\twaiting\twaiting\n.*stepped\t5\n", child.out)
      assert.matches("argument 1 of signal is nil.*never waits for a signal 'three'", child.err)
      assert.matches('"output":3', p.folder:skald({ "show", id, "--json" }).out)
    end)

    it("refuses a signal whose wait ran out while no process had the run", function()
      p:edit 'return saga "test" { saga.wait "go" { timeout = "50ms" } }'
      -- A piped REPL holds the run only until its input ends, so the clock runs out in the store.
      piped 'start("test", {}, { key = "k" })'
      require("luv").sleep(100)
      assert.equal(2, p.folder:skald({ "signal", "k", "go" }).status)
      assert.matches("no signal came in time", p.folder:skald({ "show", "k" }).out)
    end)

    it("is not held up by a branch that waits for a signal, nor is a command", function()
      p:edit 'return saga "test" { saga.parallel "p" { saga.wait "x" {}, saga.wait "y" {}, step "a" { action = print } } }'
      local child =
        piped 'r = stepping("test", {}, { key = "k" })\nprint("at", r.next.step, r:continue().status)'
      assert.matches("at\tp.a\twaiting\n", child.out)
      assert.same({ 0, 0, 0 }, {
        p.folder:skald({ "show", "k" }).status,
        p.folder:skald({ "skip", "k", "--step", "p.x", "--reason", "by phone" }).status,
        p.folder:skald({ "signal", "k", "y" }).status,
      })
      assert.matches("completed", p.folder:skald({ "runs" }).out)
    end)

    it("works on the examples with no other set-up", function()
      local input =
        'run("payment", { order_id = "1", customer = "alice", merchant = "bookshop", amount = 5 }).status'
      assert.matches(
        '"completed"\n$',
        p.folder:skald({ "repl", process.ROOT .. "/sagas", stdin = input }).out
      )
    end)
  end)

  describe("on a terminal", function()
    local terminal, seen

    -- Waits for `pattern` in what has been printed since the last wait, without its colours.
    local function expect(pattern)
      process.await(function()
        local screen = terminal.out:gsub("\27%[[%d;]*[mK]", ""):gsub("\r", "")
        local _, to = screen:find(pattern, seen)
        assert(to or not terminal.status, "it has ended: " .. screen)
        seen = to and to + 1 or seen
        return to
      end, pattern)
    end

    local function type_in(keys, pattern)
      terminal.stdin:write(keys)
      expect(pattern)
    end

    local function open()
      local env = { SKALD_HISTORY = p.folder.path .. "/history" }
      local command = "stty cols 200 rows 50; exec " .. process.SKALD .. " repl sagas"
      terminal, seen = process.spawn_on_terminal(command, p.folder.path, env), 1
      local stdin = terminal.stdin
      process.defer(function() stdin:close() end)
      expect "serving 1 saga %(test%).*skald> "
    end

    local function leave()
      terminal.stdin:write "\4"
      assert.equal(0, terminal:wait().status, terminal.out)
    end

    it(
      "mends a run: a compensator has a bug; the run gets stuck; fix the file; retry; compensated",
      function()
        local BUGGY = 'return saga "test" { step "a" { action = function() api:post "/a" end,\n'
          .. 'compensate = function(ctx) api:post("/undo", { ctx.input.order.id }) end }, simple "b" }'
        p:edit(BUGGY)
        p.mock:on("/b", 402)
        open()
        type_in(
          'r = run("test", { order_id = 7 })\n',
          "bug: test.lua:2: attempt to index a nil value.*\nstuck\n.*{ latest = true }.*skald> "
        )
        p:edit((BUGGY:gsub("order%.id", "order_id")))
        expect "saga 'test' is now version"
        type_in("retry(r, { latest = true })\n", "migrated.*undone +a.*compensated in.*skald> ")
        type_in("r.status\n", '"compensated"\n.*skald> ')
        assert.same({ "a b undo", "[7]" }, { p.mock:trail(), p.mock.requests[3].body })
        assert.matches('\27%[32m"compensated"\27%[0m', terminal.out)
        leave()
      end
    )

    it("steps through a run, makes a call fail, and goes on with edited code", function()
      p.mock:on("/a", { 200, { id = 41 } })
      open()
      type_in('r = stepping "test"\n', "paused +a.*skald> ")
      type_in("r:step()\n", "> api POST /a {}\n +< 200.*paused +b.*skald> ")
      type_in(
        "r.ctx.results.a.id + 1, r.last.reply.status, r.next.step\n",
        '42, 200, "b"\n.*skald> '
      )
      type_in('r:fail "rejected"\n', "failed +b.*paused +a %(compensator%).*skald> ")
      p:edit(
        (TWO:gsub('simple "a"', 'simple("a", { compensate = function() api:post "/edited" end })'))
      )
      type_in("r:continue()\n", "compensated in.*skald> ")
      assert.equal("a edited", p.mock:trail())
      leave()
    end)

    it("stops a loop or a wait at Ctrl-C, and the run goes on at an idle prompt", function()
      p.mock:on("/a", "hold")
      open()
      for _, loop in ipairs {
        "while true do pcall(function() while true do end end) end",
        "coroutine.wrap(function() while true do end end)()",
      } do
        type_in("print('go' .. 1) " .. loop .. "\n", "go1\n")
        type_in("\3", "error: interrupted\n.*skald> ")
      end
      type_in("half a line", "line")
      type_in("\3", "\nskald> ")
      type_in('run "test"\n', "test %x")
      local held = p.mock:await_call "/a"
      type_in("\3", "has not ended; it goes on.*skald> ")
      held.release()
      p.mock:await_call "/b"
      type_in("last_run:wait().status\n", '"completed"\n.*skald> ')
      leave()
    end)

    it("completes, edits UTF-8, takes a paste, and remembers", function()
      open()
      type_in("r = ru\t", "r = ru.*n")
      type_in("\t", "run  runs")
      type_in('("te\t', "st")
      type_in('", { ["名字"] = "李x\127雷" })\n', "completed in.*skald> ")
      type_in("r.outp\t", "outp.*ut")
      type_in("\n", '{ %["名字"%] = "李雷" }\n.*skald> ')
      type_in('show("0\t', "%x%-%x+%-%x+%-%x+%-%x")
      type_in('").saga\n', '"test"\n.*skald> ')
      type_in("t = {\n\t1,\n\t2 }\n#t + 40\n", "42\n.*skald> ")
      leave()
      open()
      type_in("t = { 1 }\n", "\nskald> ")
      type_in("\27[A\27[A\n", "41\n.*skald> ")
      leave()
    end)
  end)
end)

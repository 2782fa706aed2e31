local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local project = require "spec.support.project"
local world = require "spec.support.world"

local TWO = [[return saga "test" { defaults = { timeout = "60s" }, simple "a", simple "b",
  output = function(ctx) return ctx.input end }]]

describe("the command line", function()
  local p
  before_each(function() p = project.new(TWO) end)
  after_each(process.clean_up)

  local function assert_usage_error(words, expected)
    local child = p.folder:skald(words)
    assert.same({ 2, "" }, { child.status, child.out })
    assert.matches(expected, child.err, nil, true)
  end

  it("has a version, and help with examples for every command", function()
    assert.matches("^skald %d+%.%d+%.%d+\n$", p.folder:skald({ "--version" }).out)
    local overview = p.folder:skald { "--help" }
    for _, command in ipairs(require("skald.cli.commands").all) do
      assert.matches("\n  " .. command.name .. " ", overview.out, nil, true)
      assert.matches(
        "examples:\n  .*skald " .. command.name:gsub("-", "%%-"),
        p.folder:skald({ command.name, "-h" }).out
      )
    end
  end)

  it("names the cause of bad usage, and stores nothing", function()
    local run = "sagas/test.lua"
    assert_usage_error({}, "usage: skald COMMAND")
    assert_usage_error({ "rnu" }, "unknown command 'rnu'; did you mean 'run'?")
    assert_usage_error({ "run" }, "FILE is missing")
    assert_usage_error(
      { "run", run, "--inptu", "1" },
      "unknown flag --inptu; did you mean '--input'?"
    )
    assert_usage_error({ "run", run, "--input" }, "--input needs a value")
    assert_usage_error({ "run", run, "--limit", "1" }, "'run' does not take --limit")
    assert_usage_error({ "run", "nope.lua" }, "cannot run nope.lua: No such file")
    assert_usage_error({ "run", run, "--input", "{oops" }, "the input is not valid JSON")
    assert_usage_error({ "run", run, "--input", "@nope.json" }, "nope.json: No such file")
    assert_usage_error(
      { "run", run, "--input", "@/dev/zero" },
      "past the size limit of 4194304 bytes"
    )
    assert_usage_error({ "run", run, "--key", "a\nb" }, "--key takes")
    assert_usage_error({ "run", run, "--service", "api" }, "--service takes NAME=URL")
    assert_usage_error(
      { "run", run, "--service", "api=file:///etc" },
      "must be an http:// or https:// URL"
    )
    assert_usage_error({ "run", run, "--db", "no/such/x.db" }, "no/such/: No such file")
    assert_usage_error({ "run", run, "--participants", "nope" }, "cannot read the folder nope")
    assert_usage_error({ "serve", "nope" }, "cannot read the folder nope")
    assert_usage_error({ "serve", "sagas", "--listen", "here" }, "not an address")
    assert_usage_error(
      { "serve", "sagas", "--listen", "127.0.0.1:" .. p.mock.port },
      "Address already in use"
    )
    p:configure "services = { apj = URL }"
    assert_usage_error({ "run", run }, "unknown service 'api'; did you mean 'apj'?")
    p:configure "\nservces = {}"
    assert_usage_error(
      { "run", run },
      "sagas/skald.conf:2: unknown option 'servces'; did you mean 'services'?"
    )
    p:configure '\nservices = { api = { url = env "NO_SUCH_VARIABLE" } }'
    assert_usage_error(
      { "serve", "sagas" },
      "sagas/skald.conf:2: the environment variable NO_SUCH_VARIABLE is not set"
    )
    p:configure "return { services = {} }"
    assert_usage_error({ "run", run }, "settings are assigned")
    p:configure 'services = { api = URL }; alerts = "pager"'
    assert_usage_error({ "run", run }, "alerts in skald.conf go to the unknown service 'pager'")
    p:configure ""
    p:edit "\nreturn nil + 1"
    assert_usage_error({ "run", run }, "sagas/test.lua:2: attempt to perform arithmetic")
    assert_usage_error({ "serve", "sagas" }, "sagas/test.lua:2: attempt to perform arithmetic")
    assert.same({ "sagas", "" }, { p.folder:list(), p.mock:trail() })
  end)

  describe("run", function()
    it("exits with 0, 1 or 3, and prints a plain trace into a pipe", function()
      local function trace(status)
        local child = p:spawn_run():wait()
        assert.same({ status, status == 3 }, { child.status, child.err ~= "" })
        return (child.out:gsub("[%x-][%x-]+%-%x+", "ID"):gsub("[%d.]+ m?s", "T"))
      end
      assert.equal("test ID\n  ok       a  T\n  ok       b  T\ncompleted in T\n{}\n", trace(0))
      p.mock:on("/b", 500, { 402, { code = "no", message = "declined" } })
      assert.equal(
        table.concat({
          "test ID",
          "  ok       a  T",
          "  retry    b  error (http_500): api POST /b: answered 500; again in T",
          "  failed   b  rejected (no): declined",
          "  rollback b  failed, so the run is taken back",
          "  undone   b  T",
          "  undone   a  T",
          "compensated in T\n",
        }, "\n"),
        trace(1)
      )
      p.mock:on("/undo-a", 400)
      assert.matches("stuck +a %(compensator%).*skald retry ID %-%-config sagas\n", trace(3))
    end)

    it("draws a live, coloured trace on a terminal, where users' text stays text", function()
      p.mock:on("/b", "hold")
      local command = process.SKALD .. " run sagas/test.lua"
      local terminal = process.spawn_on_terminal(command, p.folder.path)
      terminal:await_output "\27%[32m✓ ok +\27%[0m \27%[1ma.*\27%[0m b"
      p.mock:await_call("/b").release { 400, { message = "\27[2Jgone\u{202e}" } }
      assert.equal(1, terminal:wait().status)
      assert.matches("\\x1b[2Jgone\\u202e", terminal.out, nil, true)
      assert.is_nil(terminal.out:find("\27[2J", 1, true))
      terminal.stdin:close()
    end)

    it("shows a bug's file, line and traceback, through a module", function()
      p.folder:write(
        "sagas/lib/money/init.lua",
        "return { fee = function(n)\n  return n.amount * 2\nend }"
      )
      p:edit 'local money = require "money"\nreturn saga "test" { step "s" { action = function(ctx)\nreturn { money.fee(ctx.input) } end } }'
      local out = p:spawn_run():wait().out
      assert.matches("bug: lib/money/init.lua:2: attempt to perform arithmetic", out, nil, true)
      assert.matches("init.lua:2: in function 'fee'\n +test.lua:3: in the function at line 2", out)
    end)

    it("takes its input from a flag, a file or a pipe", function()
      p.folder:write("输入.json", '\xef\xbb\xbf{\r\n  "名": "李雷"\r\n}\r\n')
      assert.same({ ["名"] = "李雷" }, p:run({ "--input", "@输入.json" }).output)
      assert.same({ 1 }, p:run({ "--input", "-", stdin = "[1]\n" }).output)
      assert.equal(19.99, p:run({ "--input=19.99" }).output)
    end)

    it(
      "takes scripts and settings with a BOM and CRLF as the same version, and Chinese names",
      function()
        local text = 'local saga = require "saga"\nlocal api = saga.service "渠道"\n'
          .. 'return saga "支付" { saga.step "扣款" { action = function() api:post("/扣", [[甲\n乙]]) end } }\n'
        p.folder:write("sagas/test.lua", text)
        p.folder:write(
          "sagas/skald.conf",
          ('\xef\xbb\xbfservices = {\r\n["渠道"] = %q }\r\n'):format(p.mock.url)
        )
        local clean = p:run { "--key", "订单 1" }
        p.folder:write("sagas/test.lua", "\xef\xbb\xbf" .. text:gsub("\n", "\r\n"))
        assert.same(
          { "支付", "扣款", "订单 1" },
          { clean.saga, clean.steps[1].path, clean.key }
        )
        assert.equal(clean.version, p:run().version)
        assert.same(
          { "/%E6%89%A3", "甲\n乙" },
          { p.mock.requests[2].path, p.mock.requests[2].json }
        )
        p.folder:write("sagas/test.lua", "-- ok\n-- \xd6\xa7\xb8\xb6")
        assert_usage_error({ "run", "sagas/test.lua" }, "test.lua:2: this is not UTF-8")
      end
    )

    it("with the same key, finishes its own interrupted run and touches no other", function()
      p.mock:on("/a", "hold", "hold", 200)
      for count, key in ipairs { "mine", "other" } do
        local child = p:spawn_run { "--key", key }
        p.mock:await_call("/a", count)
        child:stop "sigkill"
      end
      assert.equal("completed", p:run({ "--key", "mine" }).status)
      assert.equal("running", p.folder:json({ "show", "other" }).status)
      assert.equal("a a a b", p.mock:trail())
      assert_usage_error(
        { "run", "sagas/test.lua", "--key", "mine", "--input", "1" },
        "different input"
      )
    end)

    it("on Ctrl-C, leaves the run for a server and says so", function()
      p:edit [[return saga "test" { saga.sleep "z" { duration = "1h" } }]]
      local child = p:spawn_run()
      child:await_output "sleep"
      assert.equal("waiting", p.folder:json({ "runs" }).runs[1].status)
      assert.equal(130, child:stop("sigint").status)
      assert.matches("has not ended; `skald serve`", child.err)
    end)

    it("can be used many times at once on one database", function()
      local children = {}
      for i = 1, 12 do
        children[i] = p:spawn_run { "--input", tostring(i), "--json" }
      end
      for i, child in ipairs(children) do
        assert.same({ 0, "" }, { child:wait().status, child.err })
        assert.equal(i, json.decode(child.out).output)
      end
      assert.same({ 24, 12 }, { #p.mock.requests, #p.folder:json({ "runs" }).runs })
    end)

    it("goes through a running server, deploys nothing, and refuses other flags", function()
      p:serve()
      -- Outside the served folder, or a reload could deploy it.
      p.folder:write("trial.lua", world.PRELUDE .. [[return saga "test" { simple "trial" }]])
      local trial = p.folder:json { "run", "trial.lua", "--service", "api=" .. p.mock.url }
      assert.equal("completed", p:get("/v1/runs/" .. trial.id).status)
      assert.not_equal(trial.version, p:start({}, "?wait=60s").json.version)
      assert.equal("trial a b", p.mock:trail())
      assert_usage_error(
        { "run", "sagas/test.lua", "--service", "api=http://127.0.0.1:1" },
        "differs from the running server's"
      )
      assert_usage_error({ "runs", "--participants", "sagas" }, "differs from the running server's")
    end)

    it("does not borrow the services of another `run` that has the database", function()
      p.mock:on("/a", "hold")
      local first = p:spawn_run()
      local held = p.mock:await_call "/a"
      p:configure 'services = { api = "http://127.0.0.1:1" }'
      assert_usage_error({ "run", "sagas/test.lua" }, "the address of service 'api' differs")
      held.release()
      assert.equal(0, first:wait().status)
    end)

    it("follows its run through a server's crash and restart", function()
      p.mock:on("/a", "hold", 200)
      p:serve()
      local child = p:spawn_run()
      child:await_output "^test"
      p.mock:await_call "/a"
      p.server:stop "sigkill"
      p:serve()
      assert.equal(0, child:wait().status)
      assert.matches("unknown +a .*completed", child.out)
    end)
  end)

  it("lists and shows runs, the same with and without a server", function()
    p.mock:on("/b", 200, { 400, { code = "no", message = "余额\n不足" } })
    p:run { "--key", "订单" }
    local id = p:run({ "--key", "k2" }).id
    local function look()
      return {
        p.folder:skald({ "runs" }).out,
        p.folder:skald({ "show", id }).out,
        p.folder:skald({ "runs", "--limit=1" }).out,
      }
    end
    local list, shown, page = table.unpack(look())
    assert.matches(
      "^ID +SAGA +STATUS +KEY +STARTED +FAILURE\n%S+  test  compensated  k2    2.*不足\n%S+  test  completed    订单  2",
      list
    )
    assert.matches(
      "failure  b: rejected (no): 余额\\n不足\n\nsteps\n  ├─ a  compensated\n  └─ b  failed ",
      shown,
      nil,
      true
    )
    assert.matches("there are more: --after " .. id, page, nil, true)
    assert.equal("订单", p.folder:json({ "runs", "--status", "completed" }).runs[1].key)
    assert_usage_error({ "show", "nope" }, "no run has the id or key 'nope'")
    local server = p:serve()
    assert.same({ list, shown, page }, look())
    assert.equal(list, p.folder:skald({ "runs", "--server", server.url }).out)
    local unreachable =
      p.folder:skald { "runs", "--server", "http://127.0.0.1:" .. http.free_port() }
    assert.same(
      { 4, "skald: cannot reach the server" },
      { unreachable.status, unreachable.err:sub(1, 30) }
    )
  end)

  it("checks a folder, reports every broken file and needs no secrets", function()
    p:configure 'services = { api = { url = env "NO_SUCH_URL", headers = { Key = env "NO_SUCH_KEY" } } }'
    assert.equal("ok     sagas/test.lua (test)\n", p.folder:skald({ "check", "sagas/" }).out)
    p.folder:write("sagas/empty.lua", "")
    p.folder:write("sagas/twin.lua", p.folder:read "sagas/test.lua")
    p.folder:write("sagas/.#test.lua", "an editor's lock")
    local checked = p.folder:skald { "check", "sagas" }
    assert.equal(1, checked.status)
    assert.matches(
      "^error  sagas/empty.lua:1: .*\nok .*\nerror  sagas/twin.lua: saga 'test' is in sagas/test.lua already\n$",
      checked.out
    )
    assert.is_false(p.folder:json({ "check", "sagas/empty.lua" }).ok)
    assert_usage_error({ "check", "nope" }, "cannot check nope")
  end)
end)

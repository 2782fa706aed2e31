local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"
local uv = require "luv"
local world = require "spec.support.world"

-- Both steps tell the mock, and the output, which edition of the script they are.
local function edition(number)
  return ([[local function tell() return api:post("/call", %s) end
    return saga "test" { defaults = { timeout = "60s" }, step "a" { action = tell }, step "b" { action = tell },
      output = function() return %s end }]]):format(number, number)
end

describe("a server", function()
  local p
  before_each(function() p = project.new(edition(1)) end)
  after_each(process.clean_up)

  local function serving() return p:start({}, "?wait=60s").json.output end

  local function await_serving(number)
    process.await(function()
      local output = serving()
      assert(output ~= nil, "a start failed")
      return output == number
    end, "edition " .. number)
  end

  local function reload() return http.request(p.server.port, "POST", "/v1/reload") end

  local function shell(command)
    assert.equal(0, process.run("sh", { "-ec", command, cwd = p.folder.path }).status)
  end

  it("picks up a file that is written, renamed into place, written twice or checked out", function()
    shell "git init -q sagas; cd sagas; git add .; git -c user.name=t -c user.email=t@t.test commit -qm first"
    p:serve()
    p:edit(edition(2))
    await_serving(2)
    p.folder:write("sagas/.test.lua.tmp", world.PRELUDE .. edition(3))
    shell "cd sagas; mv test.lua test.lua~; mv .test.lua.tmp test.lua"
    await_serving(3)
    p.folder:write("sagas/test.lua", "")
    p:edit(edition(4))
    await_serving(4)
    shell "cd sagas; git checkout -q test.lua"
    await_serving(1)
  end)

  it("picks up a folder of lib/ that is renamed, with its files as they were", function()
    p.folder:write("sagas/lib/old/n.lua", "return 2")
    p:serve()
    p:edit('local n = require "new.n"; ' .. edition "n")
    p.server:await_output "not reloaded"
    shell "mv sagas/lib/old sagas/lib/new"
    await_serving(2)
  end)

  it("reads a broken skald.conf again on request, once the file that it lacked is there", function()
    p:serve()
    p:configure 'services = { api = { url = URL, headers = { ["X-Key"] = file "new.key" } } }'
    assert.equal(422, reload().status)
    p.folder:write("sagas/new.key", "fresh")
    assert.equal(200, reload().status)
    serving()
    assert.equal("fresh", p.mock.requests[1].headers["x-key"])
  end)

  it("refuses flags that it would have to ignore", function()
    p:serve()
    local id = p:start().json.id
    for problem, words in pairs {
      ["choose among the runs"] = { "migrate", id, "--status=stuck" },
      ["prints text"] = { "versions", "test", "--diff", "--json" },
    } do
      assert.matches(problem, p.folder:skald(words).err)
    end
  end)

  it("picks up a symlinked folder that is swapped", function()
    shell "mv sagas blue; cp -r blue green; ln -s blue sagas"
    p.folder:write("green/test.lua", world.PRELUDE .. edition(2))
    p:serve()
    shell "ln -s green next; mv -T next sagas"
    await_serving(2)
  end)

  it("picks up a module, as a new version, and only in the sagas that require it", function()
    p:edit('local number = require "deep.number"\n' .. edition "number")
    p.folder:write("sagas/lib/deep/number.lua", "return 1")
    p.folder:write("sagas/other.lua", world.PRELUDE .. 'return saga "other" { simple "a" }')
    p:serve()
    local before = p:get("/v1/sagas").sagas
    p.folder:write("sagas/lib/deep/number.lua", "return 2")
    await_serving(2)
    local after = p:get("/v1/sagas").sagas
    assert.same({ before[1], true }, { after[1], before[2].version ~= after[2].version })
  end)

  it(
    "picks up skald.conf, also for a run in flight, and keeps the old one if it is broken",
    function()
      p.mock:on("/call", "hold")
      local server = p:serve()
      local id = p:start().json.id
      local held = p.mock:await_call "/call"
      p:configure 'services = { api = { url = URL .. "/moved", headers = { X = "new" } } }; limits = { depth = 50 }'
      server:await_output "limits: a change takes effect at the next start"
      assert.equal(
        "limits: a change takes effect at the next start\n",
        p.folder:skald({ "reload" }).out
      )
      held.release()
      assert.same(
        { "completed", "new" },
        { p:settle(id).status, p.mock:calls_to("/moved/call")[1].headers.x }
      )
      p:configure "services = {"
      assert.matches("skald.conf:1:", reload().json.detail)
      assert.equal(1, serving())
    end
  )

  it("goes on with a run once skald.conf has its missing service", function()
    p.mock:on("/call", "hold", 200)
    p:serve()
    p:start()
    p.mock:await_call "/call"
    p.server:stop "sigkill"
    p:configure ""
    p:serve():await_output "cannot go on"
    p:configure "services = { api = URL }"
    p.mock:await_call("/call", 3)
  end)

  it("reloads on SIGHUP, the command and the API", function()
    local server = p:serve()
    p:edit(edition(2))
    assert.same({ 200, 2 }, { reload().status, serving() })
    p:edit(edition(3))
    assert.same({ 0, 3 }, { p.folder:skald({ "reload" }).status, serving() })
    server:signal "sighup"
    assert.equal("everything is up to date\n", p.folder:skald({ "reload" }).out)
  end)

  for name, case in pairs {
    broken = { "\nreturn saga 'test' {{", "sagas/test.lua:2: " },
    ["half written"] = { edition(2):sub(1, 90), "sagas/test.lua:2: " },
    ["endless #no_tsan"] = {
      "\nwhile true do end",
      "sagas/test.lua:2: the script went past its CPU limit",
    },
    ["using an unknown service"] = { 'saga.service "apj"; ' .. edition(2), "unknown service 'apj'" },
  } do
    it(
      "refuses a file that is "
        .. name
        .. ", and the old version keeps serving, also after a restart",
      function()
        local server = p:serve()
        p:edit(case[1])
        local refused = http.send(server.port, "POST", "/v1/reload")
        assert.equal(1, serving())
        assert.equal(422, http.finish(refused).status)
        assert.matches(case[2], refused.json.detail, nil, true)
        server:await_output "ERROR not reloaded"
        server:stop()
        p:serve()
        assert.equal(1, serving())
        p:edit(edition(3))
        await_serving(3)
      end
    )
  end

  it("refuses an empty file, and does not let a copy take a saga from its original", function()
    p:serve()
    p.folder:write("sagas/a copy.lua", world.PRELUDE .. edition(2))
    assert.matches("a copy.lua: saga 'test' is in sagas/test.lua already", reload().json.detail)
    p.folder:remove "sagas/a copy.lua"
    p.folder:write("sagas/test.lua", "")
    local refused = p.folder:skald { "reload" }
    assert.same({ 2, 1 }, { refused.status, serving() })
    assert.matches("sagas/test.lua:1: the file must end by returning a saga", refused.err)
  end)

  it(
    "finishes a run on its version after the file is deleted and it is killed, and starts no new one",
    function()
      p.mock:on("/call", "hold", 200)
      local server = p:serve()
      local id = p:start().json.id
      p.mock:await_call "/call"
      p.folder:remove "sagas/test.lua"
      server:await_output "saga 'test' has no file"
      server:stop "sigkill"
      p:serve()
      assert.same({ 1, 404 }, { p:settle(id).output, p:start().status })
    end
  )

  it(
    "lists versions with their live runs, compares them, and rolls back until the file changes",
    function()
      p.mock:on("/call", "hold", 200)
      p:serve()
      local first = p:start().json.version
      for number = 2, 3 do
        p:edit(edition(number))
        await_serving(number)
      end
      local listed = p.folder:skald({ "versions" }).out
      assert.matches(
        "^SAGA +VERSION +DEPLOYED +LIVE RUNS\ntest .* 0 +current\ntest .* 0\ntest  "
          .. first
          .. " .* 1\n$",
        listed
      )
      assert.matches(
        "\ntest.lua\n@@.*\n%- +output = function%(%) return 2 end }\n.*%+ +output = function%(%) return 3",
        p.folder:skald({ "versions", "test", "--diff" }).out
      )
      p.folder:skald { "rollback", "test" }
      assert.equal(2, serving())
      assert.matches(first, p.folder:skald({ "rollback", "test" }).out)
      assert.matches("no earlier version", p.folder:skald({ "rollback", "test" }).err)
      p:edit(edition(3))
      assert.same({ 200, 1 }, { reload().status, serving() })
      p.server:stop "sigkill"
      p:serve()
      assert.equal(1, serving())
      assert.matches("current; test.lua has", p.folder:skald({ "versions", "test" }).out)
      p:edit(edition(4))
      await_serving(4)
    end
  )

  it(
    "keeps a rollback while the file is away, and never goes back to what was rolled away",
    function()
      p:serve()
      p:edit(edition(2))
      await_serving(2)
      p.folder:skald { "rollback", "test" }
      shell "mv sagas/test.lua away"
      reload()
      assert.equal(404, p:start().status)
      shell "mv away sagas/test.lua"
      assert.same({ 200, 1 }, { reload().status, serving() })
      p:edit(edition(3))
      await_serving(3)
      p.folder:skald { "rollback", "test" }
      assert.equal(1, serving())
    end
  )

  it("does not roll back to a version that cannot start, or deploy an emptied module", function()
    p:serve()
    p.folder:write(
      "sagas/other.lua",
      world.PRELUDE .. 'local _ = saga.service "nowhere"; return saga "other" { simple "a" }'
    )
    reload()
    p.folder:write("sagas/lib/m.lua", "return 1")
    p.folder:write(
      "sagas/other.lua",
      world.PRELUDE .. 'require "m"; return saga "other" { simple "a" }'
    )
    reload()
    assert.matches("nowhere", p.folder:skald({ "rollback", "other" }).err)
    p.folder:write("sagas/lib/m.lua", "")
    assert.matches("lib/m.lua:1: the module returns nothing", reload().json.refused.other)
  end)

  it("does not take older code for the latest when the saga's file is broken", function()
    p:edit 'return saga "test" { simple "a", simple "b" }'
    p.mock:on("/b", 400)
    p.mock:on("/undo-a", 400)
    p:serve()
    local id = p:start({}, "?wait=60s").json.id
    p:edit "oops("
    for _, words in ipairs { { "retry", id, "--latest" }, { "migrate", id } } do
      local child = p.folder:skald(words)
      assert.equal(2, child.status)
      assert.matches("test.lua:%d", child.err)
    end
    assert.equal("a b undo-a", p.mock:trail())
  end)

  it("takes a deploy with its token alone, and keeps it across a restart", function()
    p.folder:write("mine/lib/n.lua", "return 2")
    p.folder:write("mine/test.lua", world.PRELUDE .. 'local n = require "n"; ' .. edition "n")
    p.folder:write("mine/new.lua", world.PRELUDE .. 'return saga "新" { simple "a" }')
    assert.matches(
      "needs the server's token",
      p.folder:skald({ "deploy", "mine", "--server", p:serve().url }).err
    )
    p.server:stop()
    local env, token = { SKALD_TOKEN = "t" }, { Authorization = "Bearer t" }
    local server = p:serve { env = env }
    assert.matches(
      "^saga '新' is now .*\nsaga 'test' is now ",
      p.folder:skald({ "deploy", "mine", "--server", server.url, env = env }).out
    )
    assert.matches(
      "saga.lua:1: ",
      http.request(server.port, "PUT", "/v1/sagas/test", "return 1 +", token).json.detail
    )
    assert.matches(
      "is the saga 'test', not 'x'",
      http.request(server.port, "PUT", "/v1/sagas/x", world.PRELUDE .. edition(9), token).json.detail
    )
    server:stop "sigkill"
    server = p:serve()
    assert.same(
      { 2, 202 },
      { serving(), http.request(server.port, "POST", "/v1/sagas/%E6%96%B0/runs").status }
    )
  end)

  it("migrates all the runs that match, and says which it cannot", function()
    local NAP = 'saga.sleep "%s" { duration = function(ctx) return ctx.input.%s or 0 end }'
    local body = ("return saga 'test' { %s, --[[new]] %s }"):format(
      NAP:format("y", "y"),
      NAP:format("z", "z")
    )
    p:edit(body)
    p:serve()
    local early, late = p:start({ y = 3600 }).json.id, p:start({ z = 3600 }).json.id
    p:edit((body:gsub("%-%-%[%[new%]%]", 'simple "new",')))
    local dry = p.folder:skald { "migrate", "--saga", "test", "--dry-run" }
    assert.equal(2, dry.status)
    assert.equal(
      ("%s  refused: step 'new' would lie behind the run's position, and never run\n%s  can move\n2 runs, 1 refused; nothing was changed\n"):format(
        late,
        early
      ),
      dry.out
    )
    assert.matches("moved from", p.folder:skald({ "migrate", early }).out)
    p.server:stop "sigkill"
    local versions = p.folder:json({ "versions" }).versions
    assert.same(
      { 1, 1, versions[1].version },
      { versions[1].live_runs, versions[2].live_runs, p.folder:json({ "show", early }).version }
    )
  end)

  it("is not needed for `retry --latest`, which then takes the file", function()
    local BUGGY =
      'return saga "test" { step "a" { action = print, compensate = function() api:post(nil) end }, simple "b" }'
    p:edit(BUGGY)
    p.mock:on("/b", 400)
    local command = p:spawn_run():wait().out:match "skald (retry %S+ %-%-latest %-%-config sagas)\n"
    p:edit((BUGGY:gsub("nil", '"/undo"')))
    assert.matches(
      "migrated the run .*undone +a.*compensated in",
      process.run("sh", { "-c", process.SKALD .. " " .. command, cwd = p.folder.path }).out
    )
  end)

  it("loses no request and mixes no versions through 1,000 reloads under load #no_tsan", function()
    local server, flying, editions = p:serve(), {}, {}
    local function keep_loading()
      for caller = 1, 4 do
        local reply = flying[caller]
        if reply and reply.done then
          assert.equal(200, reply.status)
          editions[reply.json.id] = reply.json.output
        end
        if not reply or reply.done then flying[caller] = p:send_start({}, "?wait=60s") end
      end
    end
    for number = 2, 1001 do
      p.folder:write("sagas/.next", world.PRELUDE .. edition(number))
      assert(uv.fs_rename(p.folder.path .. "/sagas/.next", p.folder.path .. "/sagas/test.lua"))
      local reloading = http.send(server.port, "POST", "/v1/reload")
      process.await(function() return keep_loading() or reloading.done end)
      assert.equal(200, reloading.status)
    end
    local seen, count = {}, 0
    for _, call in ipairs(p.mock.requests) do
      local expected = editions[call.headers["saga-run"]]
      assert.equal(expected or call.json, call.json)
      count, seen[call.json] = count + (seen[call.json] and 0 or 1), true
    end
    assert.same(
      { 1001, 1001, true },
      { serving(), #p:get("/v1/sagas/test/versions").versions, count > 100 }
    )
  end)
end)

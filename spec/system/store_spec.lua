local process = require "spec.support.process"
local project = require "spec.support.project"
local uv = require "luv"

local TWO = [[return saga "test" { defaults = { timeout = "60s" }, simple "a", simple "b" }]]

describe("the database", function()
  local p
  before_each(function() p = project.new(TWO) end)
  after_each(process.clean_up)

  it("of format 1 opens whole, and its runs go on", function()
    p.folder:sql("skald.db", ".read " .. process.ROOT .. "/spec/fixtures/format-1.sql")
    local statuses = {}
    for _, run in ipairs(p.folder:json({ "runs" }).runs) do
      statuses[#statuses + 1] = run.status
    end
    assert.same({ "waiting", "waiting", "stuck", "compensated", "completed" }, statuses)
    assert.equal(2, p.folder:json({ "dead-letters" }).total)
    assert.equal("compensated", p.folder:json({ "retry", "stuck", "--data", "1" }).status)
    assert.equal("compensated", p.folder:json({ "cancel", "waiting" }).status)
    assert.matches("point of no return", p.folder:skald({ "cancel", "past-pivot" }).err)
    assert.same(
      { { a = "a", b = "b" }, 7, 2 },
      p.folder:json({ "signal", "past-pivot", "second", "2" }).output
    )
  end)

  local function assert_refused(words, ...)
    local before = p.folder:read "skald.db"
    for _, command in ipairs {
      { "run", "sagas/test.lua" },
      { "serve", "sagas", "--listen=127.0.0.1:0" },
      { "runs" },
    } do
      local child = p.folder:skald(command)
      assert.equal(2, child.status)
      assert.matches(words, child.err, ...)
    end
    assert.same({ before, "sagas skald.db" }, { p.folder:read "skald.db", p.folder:list() })
  end

  it("is refused, untouched, if it is some other file", function()
    p.folder:write("skald.db", ("my notes\n"):rep(50))
    assert_refused "skald.db: it is not a Skald database"
  end)

  it("is refused, untouched, if it is another program's", function()
    p.folder:sql("skald.db", "create table runs (x)")
    assert_refused "it is not a Skald database"
  end)

  it("is refused, untouched, if it is from a newer Skald", function()
    p:run()
    p.folder:sql("skald.db", "pragma user_version = 999")
    assert_refused "from a newer Skald %(format 999"
  end)

  it("is not created by a command that only looks", function()
    assert.matches("there is no database at", p.folder:skald({ "runs" }).err)
    assert.equal(2, p.folder:skald({ "show", "x" }).status)
    assert.equal(0, p.folder:skald({ "check", "sagas" }).status)
    assert.equal("sagas", p.folder:list())
  end)

  it("is its owner's alone, as is the socket", function()
    p:serve()
    p:start()
    for _, name in ipairs { "skald.db", "skald.db-wal", "skald.db-socket" } do
      assert.equal(
        "600",
        ("%o"):format(uv.fs_stat(p.folder.path .. "/" .. name).mode & 0x1ff),
        name
      )
    end
  end)

  it("has one server, under any name", function()
    p:serve()
    assert(uv.fs_symlink("skald.db", p.folder.path .. "/alias.db"))
    local second =
      p.folder:skald { "serve", "sagas", "--db", "alias.db", "--listen", "127.0.0.1:0" }
    assert.equal(2, second.status)
    assert.matches("skald.db is in use", second.err)
  end)

  it("is not created through a dangling link, which would give it two owners", function()
    assert(uv.fs_symlink("skald.db", p.folder.path .. "/alias.db"))
    assert.matches(
      "a link to a file that does not exist",
      p:spawn_run({ "--db", "alias.db" }):wait().err
    )
  end)

  it("works in a folder whose path is longer than a socket's may be", function()
    local database = ("deep/"):rep(40) .. "my.db"
    p.folder:write(database, "")
    p:serve { "--db", database }
    assert.equal("completed", p:run({ "--db", database }).status)
  end)

  it("keeps a run whose service is missing after a restart, until it is back", function()
    p.mock:on("/a", "hold", 200)
    p:serve()
    local id = p:start().json.id
    p.mock:await_call "/a"
    p.server:stop "sigkill"
    p:configure ""
    p:serve():await_output "cannot go on: .*unknown service 'api'"
    assert.equal("running", p:get("/v1/runs/" .. id).status)
    p.server:stop()
    p:serve { "--service", "api=" .. p.mock.url }
    p.mock:await_call "/b"
    assert.equal("completed", p:settle(id).status)
  end)

  it("reports a damaged journal instead of acting on it", function()
    local id = p:run().id
    p.folder:sql("skald.db", "update journal set events = x'ff' where id = 2")
    assert.matches("journal is damaged", p.folder:skald({ "show", id }).err)
  end)

  describe("on a disk that", function()
    local function serve_on_faulty_disk()
      local env = process.preloading("system_faults", { FAULTS = p.folder.path })
      p.mock:on("/a", "hold", 200)
      p:serve { env = env }
      return p:start().json.id, p.mock:await_call "/a"
    end

    it("is full, nothing is acknowledged or sent until there is room", function()
      local id, held = serve_on_faulty_disk()
      p.folder:write("write", "")
      held.release()
      p.server:await_output "cannot write to .*disk is full"
      local refused = p:start()
      assert.same({ 503, "database or disk is full" }, { refused.status, refused.json.detail })
      assert.equal("running", p:get("/v1/runs/" .. id .. "?wait=1500ms").steps[1].status)
      assert.equal("a", p.mock:trail())
      p.folder:remove "write"
      assert.equal("completed", p:settle(id).status)
      assert.same({ "a a b", 1 }, { p.mock:trail(), #p:get("/v1/runs").runs })
    end)

    it("fails a sync, the server stops, and a restart recovers", function()
      local id, held = serve_on_faulty_disk()
      p.folder:write("sync", "")
      held.release()
      assert.same({ 4, "a" }, { p.server:wait().status, p.mock:trail() })
      assert.matches("disk I/O error in a sync", p.server.err)
      p:serve()
      assert.equal("completed", p:settle(id).status)
    end)

    it("fails the sync of a start, it is not acknowledged", function()
      local _, held = serve_on_faulty_disk()
      p.folder:write("sync", "")
      assert.equal(503, p:start().status)
      held.release()
      assert.same({ 4, "a" }, { p.server:wait().status, p.mock:trail() })
    end)
  end)
end)

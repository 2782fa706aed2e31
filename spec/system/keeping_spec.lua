-- Backups and pruning of a real file.

local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"

describe("the database", function()
  local p
  before_each(
    function()
      p =
        project.new [[return saga "test" { step "n" { action = function(ctx) ctx:label("n", ctx.id) end },
      simple "a", saga.wait "w" { when = function(ctx) return ctx.input.waits end }, simple "z" }]]
    end
  )
  after_each(process.clean_up)

  local function start_many(count, input)
    local sent = {}
    for i = 1, count do
      sent[i] = p:send_start(input, input and "" or "?wait=60s")
    end
    for _, each in ipairs(sent) do
      assert.truthy(http.finish(each).json.id)
    end
  end

  local function assert_tallies_hold(database)
    assert.equal(
      p.folder:sql(database, "select saga, status, version, count(*) from runs group by 1, 2, 3"),
      p.folder:sql(database, "select * from tallies")
    )
  end

  it(
    "is backed up under load, to a file that has every acknowledged run and finishes them",
    function()
      p:serve()
      start_many(100, { waits = false })
      local backup = p.folder:spawn { "backup", "copy.db" }
      repeat
        start_many(20)
      until backup.status
      assert.equal(0, backup:wait().status, backup.err)
      assert.equal("ok", p.folder:sql("copy.db", "pragma integrity_check"))
      assert_tallies_hold "copy.db"
      p.server:stop()
      p:serve { "--db=copy.db" }
      local runs = p:get("/v1/runs?limit=1000").runs
      assert.is_true(#runs >= 100)
      for _, run in ipairs(runs) do
        assert.equal("completed", p:settle(run.id).status)
      end
    end
  )

  it("is not backed up over a file", function()
    p:run()
    p.folder:write("copy.db", "precious")
    assert.matches("a backup replaces nothing", p.folder:skald({ "backup", "copy.db" }).err)
    assert.equal("precious", p.folder:read "copy.db")
    assert.equal(2, p.folder:skald({ "backup", "skald.db-journal" }).status)
  end)

  it("takes no retention without a unit", function()
    p:configure "retention = 90"
    assert.matches("with its unit", p.folder:skald({ "serve", "sagas" }).err)
  end)

  it("keeps its redacted names through a run with others", function()
    p:configure 'services = { api = URL }; redact = { "card" }'
    local id = p:run({ "--input", '{"card":1,"iban":2}' }).id
    p:configure 'services = { api = URL }; redact = { "iban" }'
    p:run()
    assert.same({ card = "***", iban = "***" }, p.folder:json({ "show", id }).input)
  end)

  it("keeps nothing of a pruned run, and all of a live one", function()
    p:serve()
    start_many(30)
    local id = p:start({ waits = true }).json.id
    assert.matches("has no retention", p.folder:skald({ "prune" }).err)
    process.sleep(20)
    assert.equal(30, p.folder:json({ "prune", "--older-than=10ms" }).removed)
    assert_tallies_hold "skald.db"
    assert.equal("completed", p.folder:json({ "signal", id, "w" }).id and p:settle(id).status)
    process.sleep(20)
    p.folder:skald { "prune", "--older-than=10ms" }
    for _, name in ipairs { "runs", "journal", "labels", "tallies" } do
      assert.equal("0", p.folder:sql("skald.db", "select count(*) from " .. name), name)
    end
  end)

  it("stops growing under a retention", function()
    p:configure 'services = { api = URL }; retention = "1s"'
    p:serve()
    local pages = {}
    for round = 1, 3 do
      start_many(200)
      process.await(function() return not p:get("/v1/runs?limit=1").runs[1] end, "the sweep")
      pages[round] = tonumber(p.folder:sql("skald.db", "pragma page_count"))
    end
    assert.is_true(pages[3] < pages[1] * 1.5, table.concat(pages, " "))
  end)
end)

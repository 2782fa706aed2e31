-- Labels, lists by time, the two built-in alerts and the counts behind /metrics, on virtual time.

local url = require "skald.url"
local world = require "spec.support.world"

local WATCHED =
  { measures = true, slow = 60000, failing_per_million = 10000, failing_window = 300000 }

local function new(body, sagas)
  return world.new('return saga "test" { ' .. body .. " }", { engine = WATCHED, sagas = sagas })
end

local function ids(w, query)
  local found = {}
  for i, run in ipairs(w:request("GET", "/v1/runs?" .. url.build_query(query)).runs) do
    found[i] = run.id
  end
  return found
end

local function alerts(w, type)
  local found = {}
  for _, call in ipairs(w.mail) do
    found[#found + 1] = call.json.type == type and call.json or nil
  end
  return found
end

describe("a label", function()
  local LABELS = [[step "a" { retries = 1, action = function(ctx)
    ctx:label("txn", ctx.input.txn); ctx:label("try", ctx.attempt); api:post "/a" end }]]

  it("finds its runs, newest first, after a restart too", function()
    local w = new(LABELS)
    local first, other, second = w:run { txn = "a=1" }, w:run { txn = "b" }, w:run { txn = "a=1" }
    w:restart()
    assert.same({ second.id, first.id }, ids(w, { label = "txn=a=1" }))
    assert.same({ other.id }, ids(w, { label = "txn=b", status = "completed" }))
    assert.same({}, ids(w, { label = "txn=b", status = "compensated" }))
  end)

  it("counts from a failed attempt, and the run shows the latest value", function()
    local w = new(LABELS)
    w:on("/a", 500, 200)
    local run = w:run { txn = 9007199254740993 }
    assert.same({ txn = "9007199254740993", try = "2" }, run.labels)
    assert.same({ run.id }, ids(w, { label = "try=1" }))
  end)

  it("that is no plain text is a bug", function()
    for _, txn in ipairs { "", "a\nb", ("x"):rep(256), { 1 }, 1.5 } do
      local failure = new(LABELS):run({ txn = txn }).failure
      assert.equal("bug", failure.kind)
      assert.matches("the label 'txn' needs", failure.message)
    end
  end)
end)

describe("a list by time", function()
  it("has the runs that started from `since`, and before `until`", function()
    local w, runs = new 'simple "a"', {}
    for i = 1, 3 do
      runs[i] = w:run()
      w:advance(1000)
    end
    local middle, last = runs[2].created_at, runs[3].created_at
    assert.same({ runs[2].id }, ids(w, { since = middle, ["until"] = last }))
    assert.same({ runs[3].id, runs[2].id }, ids(w, { since = middle, saga = "test" }))
    assert.same({ runs[1].id }, ids(w, { ["until"] = middle, status = "completed" }))
    assert.equal("bad_parameter", w:request("GET", "/v1/runs?since=yesterday").code)
  end)
end)

describe("a run that takes more than a minute", function()
  it("is flagged once, while it is still under way, whatever restarts", function()
    local w = new 'simple("a", { retries = 3, backoff = { "50s" } })'
    w:on("/a", 500, 500, 500, 200)
    local id = w:start().id
    w:advance(30000)
    w:restart()
    assert.is_nil(w:get(id).slow)
    w:advance(31000)
    assert.same({ true, { id } }, { w:get(id).slow, ids(w, { slow = "true" }) })
    w:restart()
    assert.equal("completed", w:settle(id).status)
    w:advance(60000)
    local raised = alerts(w, "slow_run")
    assert.same({ 1, id, "WARN" }, { #raised, raised[1].run, raised[1].level })
  end)

  it("is not, if that is spent in sleeps and waits, its child's too", function()
    local w = new(
      'saga.sleep "s" { duration = "1h" }, saga.wait "w" {}, saga.child "k" { saga = "kid" }, simple "a"',
      { 'return saga "kid" { saga.sleep "s" { duration = "10m" } }' }
    )
    local id = w:start().id
    w:advance(2 * 3600000)
    w:signal(id, "w", {})
    assert.equal("completed", w:settle(id).status)
    assert.same({ {}, {} }, { ids(w, { slow = "true" }), alerts(w, "slow_run") })
  end)
end)

describe("failing compensations", function()
  local function roll_back(w, count, answer)
    w:on("/undo-a", answer)
    for _ = 1, count do
      w:run()
    end
    w:advance(11000)
  end

  local function declined()
    local w = new 'simple "a", simple "z"'
    w:on("/z", 400)
    return w
  end

  it("raise an alert above 1%, once in a window", function()
    local w = declined()
    roll_back(w, 99, 200)
    roll_back(w, 1, 403)
    assert.same({}, alerts(w, "compensations_failing"))
    roll_back(w, 5, 403)
    local raised = alerts(w, "compensations_failing")
    assert.same(
      { 1, 2, 101, "ERROR" },
      { #raised, raised[1].failed, raised[1].of, raised[1].level }
    )
  end)

  it("are set against those of the window alone", function()
    local w = declined()
    roll_back(w, 200, 200)
    w:advance(300000)
    roll_back(w, 1, 403)
    assert.equal(1, alerts(w, "compensations_failing")[1].of)
  end)

  it("are not those that a retry has mended", function()
    local w = declined()
    w:on("/undo-a", 500, 200)
    assert.equal("compensated", w:run().status)
    w:advance(11000)
    assert.same({}, alerts(w, "compensations_failing"))
  end)
end)

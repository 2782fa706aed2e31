local world = require "spec.support.world"

local function saga_of(body) return 'return saga "test" { ' .. body .. " }" end

local NAP = 'saga.sleep "z" { duration = "1h" }'
local OLD = 'simple "a", saga.parallel "p" { simple "x", simple "y" }, ' .. NAP .. ', simple "b"'

-- A run that has come as far as its sleep.
local function napping(body)
  local w = world.new(saga_of(body or OLD))
  local started = w:start()
  w:advance(5000)
  w.calls = {}
  return w, started.id, started.version
end

describe("a migration", function()
  it("moves a run to the newest version for good, and is journaled", function()
    local w, id, old = napping()
    local new = w:deploy(saga_of(OLD:gsub('simple "b"', 'simple "new", simple "b"')))
    assert.same(
      { old, old },
      { w:act(id, "migrate", { dry_run = true }).version, w:get(id).version }
    )
    assert.equal(new, w:act(id, "migrate", { by = "ana", reason = "adds a check" }).version)
    local event = table.remove(w:journal(id))
    assert.same(
      { "run_migrated", new, "ana", "adds a check" },
      { event.type, event.version, event.by, event.reason }
    )
    assert.same({ 1, true }, {
      w:request("GET", "/v1/sagas/test/versions").versions[1].live_runs,
      w:request("GET", "/v1/sagas/test/versions").versions[1].current,
    })
    w:restart(false)
    assert.same({ "completed", "new b" }, { w:settle(id).status, w:trail() })
  end)

  it("can go to a given version, and back", function()
    local w, id, old = napping()
    local new = w:deploy(saga_of(OLD .. ', simple "c"'))
    w:deploy(saga_of(OLD .. ', simple "d"'))
    assert.equal(new, w:act(id, "migrate", { version = new }).version)
    assert.equal(old, w:act(id, "migrate", { version = old }).version)
    assert.equal("unknown_version", w:act(id, "migrate", { version = "nope" }).code)
  end)

  it("keeps the probe of a call whose outcome is unknown", function()
    local w = world.new(
      saga_of 'simple("b", { retries = 0, probe = function() return api:get "/probe" end })'
    )
    w:on("/b", "timeout")
    local id = w:start().id
    w:await_call "/b"
    w:deploy(saga_of 'simple("b", { retries = 0 })')
    assert.matches("would lose its probe", w:act(id, "migrate", {}).detail)
  end)

  it("adds no compensator that the rollback has gone past, and needs no confirm then", function()
    local BARE = 'step "c" { action = function() api:post "/c" end }, simple "d"'
    local w = world.new(saga_of('simple("a", { confirm = print }), ' .. BARE))
    w:on("/d", 400)
    w:on("/undo-a", 400, 200)
    local id = w:run().id
    w:deploy(saga_of 'simple "a", simple "c", simple "d"')
    assert.matches("'c' would gain a compensator", w:act(id, "retry", { latest = true }).detail)
    w:deploy(saga_of('simple "a", ' .. BARE))
    w:act(id, "retry", { latest = true })
    assert.equal("compensated", w:settle(id).status)
  end)

  it("adds a compensator to a branch beside one that is being taken back", function()
    local w =
      world.new(saga_of 'saga.parallel "p" { simple "a", step "c" { action = print } }, simple "d"')
    w:on("/d", 400)
    w:on("/undo-a", 400, 200)
    local id = w:run().id
    w:deploy(saga_of 'saga.parallel "p" { simple "a", simple "c" }, simple "d"')
    w:act(id, "retry", { latest = true })
    assert.same({ "compensated", 1 }, { w:settle(id).status, #w:calls_to "/undo-c" })
  end)

  it("ends a stepping run once when the new version has no further step", function()
    local w = world.new(saga_of 'simple "a", simple "b"')
    local id = w:request("POST", "/v1/sagas/test/runs?stepping=true").id
    w:advance(100)
    w:act(id, "step", {})
    w:advance(100)
    w:deploy(saga_of 'simple "a", output = function() return 1 end')
    w:act(id, "continue", { latest = true })
    w:advance(100)
    local ends = 0
    for _, event in ipairs(w:journal(id)) do
      ends = ends + (event.type == "run_completed" and 1 or 0)
    end
    assert.equal(1, ends)
  end)

  for expected, change in pairs {
    ["step 'p.y' has been attempted, and is gone or has moved"] = { ', simple "y"', "" },
    ["step 'a' has been attempted, and is gone or has moved"] = {
      'simple "a"',
      'saga.sequence "s" { simple "a" }',
    },
    ["step 'p' has been attempted, and has moved"] = { '(simple "a"), (.-})', "%2, %1" },
    ["step 'a' may have to be taken back, and would lose its compensator"] = {
      'simple "a"',
      'step "a" { action = print }',
    },
    ["step 'a' has been reached, and would become a pivot"] = {
      'simple "a"',
      'simple("a", { pivot = true })',
    },
    ["step 'new' would lie behind the run's position"] = { 'simple "a"', '%0, simple "new"' },
    ["step 'p.new' would lie behind the run's position"] = { 'simple "y"', '%0, simple "new"' },
    ["step 'p' has been reached, and would be another kind of step"] = { "parallel", "sequence" },
    ["step 'z' has been reached, and would be another kind of step"] = {
      'saga.sleep "z" %b{}',
      'simple "z"',
    },
  } do
    it("is refused when " .. expected, function()
      local w, id, old = napping()
      w:deploy(saga_of(OLD:gsub(table.unpack(change))))
      for _, body in ipairs { { dry_run = true }, {} } do
        local problem, status = w:act(id, "migrate", body)
        assert.equal(409, status)
        assert.matches(expected, problem.detail, nil, true)
      end
      assert.same({ old, "b" }, { w:settle(id).version, w:trail() })
    end)
  end

  it(
    "is refused when a reached pivot or an owed confirm would go, but not one that is ahead",
    function()
      local w, id = napping(
        'simple("a", { pivot = true, confirm = print }), '
          .. NAP
          .. ', simple("b", { pivot = true })'
      )
      w:deploy(saga_of('simple("a", { confirm = print }), ' .. NAP))
      assert.matches("'a' has been reached as a pivot", w:act(id, "migrate").detail)
      w:deploy(saga_of('simple("a", { pivot = true }), ' .. NAP))
      assert.matches("would lose its confirm", w:act(id, "migrate").detail)
      local new = w:deploy(saga_of('simple("a", { pivot = true, confirm = print }), ' .. NAP))
      assert.equal(new, w:act(id, "migrate").version)
    end
  )

  it("takes a new branch of a parallel that is still under way", function()
    local w, id = napping('saga.parallel "p" { simple "x", ' .. NAP .. " }")
    w:deploy(saga_of('saga.parallel "p" { simple "new", simple "x", ' .. NAP .. " }"))
    w:act(id, "migrate")
    assert.same({ "completed", "new" }, { w:settle(id).status, w:trail() })
  end)

  it("is refused for a run that has ended", function()
    local w = world.new(saga_of 'simple "a"')
    local id = w:run().id
    w:deploy(saga_of 'simple "a", simple "b"')
    assert.equal("the run has ended: it is completed", w:act(id, "migrate").detail)
  end)

  it("waits for the open attempts, and begins nothing old meanwhile", function()
    local BODY =
      'saga.parallel "p" { simple "slow", saga.sequence "s" { simple "quick", simple "NEXT" } }'
    local w = world.new(saga_of(BODY))
    w:on("/slow", { 200, delay = 5000 })
    w:on("/quick", { 200, delay = 1000 })
    local id = w:start().id
    local new = w:deploy(saga_of(BODY:gsub("NEXT", "new")))
    assert.equal(new, w:act(id, "migrate").version)
    assert.is_true(w:now() > 5000)
    assert.same({ "completed", "slow quick new" }, { w:settle(id).status, w:trail() })
  end)

  it("that could not be stored leaves the run on its old version", function()
    local w, id, old = napping()
    w:deploy(saga_of(OLD:gsub('simple "b"', 'simple "new"')))
    local waiting = w:send("GET", "/v1/runs/" .. id .. "?wait=1h")
    w.disk = function() return "fails" end
    assert.equal(503, select(2, w:act(id, "migrate")))
    w.disk = nil
    w:advance_until(function() return waiting.status end)
    assert.same({ old, "b" }, { w:get(id).version, w:trail() })
  end)
end)

describe("a retry with `latest`", function()
  local BUGGY =
    'step "a" { action = function() end, compensate = function(ctx) api:post("/undo", { ctx.input.x.y }) end }, simple "b"'

  it("mends a stuck run with the fixed script", function()
    local w = world.new(saga_of(BUGGY))
    w:on("/b", 400)
    local id = w:run().id
    assert.equal("stuck", w:act(id, "retry?wait=1m").status)
    local fixed = w:deploy(saga_of(BUGGY:gsub("%.x%.y", ".x")))
    local run = w:act(id, "retry?wait=1m", { latest = true })
    assert.same({ "compensated", fixed, "b undo" }, { run.status, run.version, w:trail() })
  end)

  it("does neither if either is refused", function()
    local w, id, old = napping()
    w:deploy(saga_of(OLD .. ', simple "c"'))
    assert.same(
      { 409, old },
      { (select(2, w:act(id, "retry", { latest = true }))), w:get(id).version }
    )
  end)
end)

describe("a migration inside a flow", function()
  local function looping(round, more)
    return ('saga.each "l" { over = function() return { 1, 2, 3 } end, concurrency = 1, %s }'):format(
      round
    ) .. (more or "")
  end
  local ROUND = 'simple "a", saga.wait "w" {}'

  it(
    "gives the rounds that are left the new code, and the old rounds the new compensator",
    function()
      local w, id = napping(looping(ROUND))
      w:signal(id, "w")
      w:advance(100)
      w:deploy(saga_of(looping([[step "a" { action = function() api:post "/new" end,
      compensate = function() api:post "/undo-new" end }, saga.wait "w" {}]])))
      assert.equal(200, select(2, w:act(id, "migrate")))
      w:signal(id, "w")
      w:await_call "/new"
      w:act(id, "cancel?wait=1m")
      assert.equal("a new undo-new undo-new undo-new", w:trail())
    end
  )

  it("can add a step to a round until one round has gone past it", function()
    local w, id = napping(looping(ROUND))
    w:deploy(saga_of(looping(ROUND .. ', simple "b"')))
    assert.equal(200, select(2, w:act(id, "migrate", { dry_run = true })))
    w:signal(id, "w")
    assert.matches("step 'l[1].b' would lie behind", w:act(id, "migrate").detail, 1, true)
  end)

  local CHOICE = 'saga.choice "c" { on = function() return "a" end, simple "a", simple "b" }, '
    .. NAP
  for change, refusal in pairs {
    [{ 'simple "b"', 'simple "b", simple "new"' }] = false,
    [{ ', simple "b"', "" }] = false,
    [{ 'return "a"', 'return "b"' }] = false,
    [{ 'simple "a"', 'simple("a", { when = function() return false end })' }] = false,
    [{ 'simple "a", ', "" }] = "step 'c.a' has been attempted, and is gone",
    [{ 'choice "c" { on', 'sequence "c" { when' }] = "step 'c' has been reached, and would be another kind",
  } do
    it(
      ("%s a choice whose %s becomes '%s'"):format(
        refusal and "refuses" or "keeps",
        change[1],
        change[2]
      ),
      function()
        local w, id = napping(CHOICE)
        w:deploy(saga_of(CHOICE:gsub(change[1], change[2], 1)))
        local answer = w:act(id, "migrate")
        if refusal then return assert.matches(refusal, answer.detail, 1, true) end
        assert.equal("c.a:compensated z:cancelled", world.steps(w:act(id, "cancel?wait=1m")))
      end
    )
  end

  it("leaves a question that is a dead letter to be retried, though it is gone", function()
    local GROUP = 'step "p" { pivot = true, action = print }, saga.sequence "s" { %s simple "a" }'
    local w = world.new(saga_of(GROUP:format "when = error,"))
    local id = w:run().id
    w:deploy(saga_of(GROUP:format ""))
    assert.equal("stuck", w:act(id, "migrate?wait=1m").status)
    assert.same({ "completed", 0 }, { w:act(id, "retry?wait=1m").status, w:letters().total })
  end)

  it("tells the old version's listener of the attempt that it has waited for", function()
    local w = world.new(
      saga_of('simple "a", listeners = { attempt_succeeded = function() api:notify "/told" end }')
    )
    w:on("/a", { 200, delay = 500 })
    local id = w:start().id
    w:deploy(saga_of 'simple "a"')
    w:act(id, "migrate")
    w:advance(1000)
    assert.same({ "a told", 0 }, { w:trail(), #w.mail })
  end)

  it("can make a dead letter optional", function()
    local PIVOT = 'step "p" { pivot = true, action = print }, '
    local w = world.new(saga_of(PIVOT .. 'simple "a", simple "b"'))
    w:on("/a", 400)
    local id = w:run().id
    w:deploy(saga_of(PIVOT .. 'simple("a", { optional = true }), simple "b"'))
    assert.equal(
      "p:completed a:failed b:completed",
      world.steps(w:act(id, "retry?wait=1m", { latest = true }))
    )
  end)

  it("lets an optional node that has failed grow, but not gain a compensator", function()
    local FAILED = 'saga.sequence "s" { optional = true, step "a" { action = print }, step "b" { action = function() saga.reject() end } }, '
      .. NAP
    local w, id = napping(FAILED)
    w:deploy(saga_of(FAILED:gsub("end } }", 'end }, simple "c" }')))
    assert.equal(200, select(2, w:act(id, "migrate")))
    w:deploy(saga_of(FAILED:gsub('step "a" { action = print }', 'simple "a"')))
    assert.matches(
      "'s.a' would gain a compensator that the rollback has gone past",
      w:act(id, "migrate").detail
    )
  end)

  it("moves a parent while its child runs, and a child while its parent waits", function()
    local KID = 'saga.child "k" { saga = "kid" }'
    local w = world.new(saga_of(KID), { sagas = { 'return saga "kid" { ' .. NAP .. " }" } })
    local id = w:start().id
    w:advance(5000)
    w:deploy(saga_of(KID .. ', simple "b"'))
    w:deploy('return saga "kid" { ' .. NAP .. ', simple "a" }', "kid")
    w:act(w:act(id, "migrate").steps[1].child, "migrate")
    assert.same({ "completed", "a b" }, { w:settle(id).status, w:trail() })
  end)
end)

local world = require "spec.support.world"

local HOUR = 3600000

local function new(body, settings)
  return world.new('return saga "test" { ' .. body .. " }", settings)
end

local function prune(w, age)
  local removed, batches, after = 0, 0, ""
  repeat
    local batch = w:request("POST", "/v1/prune?older_than=" .. age .. after)
    removed, batches = removed + batch.removed, batches + 1
    after = type(batch.next) == "string" and "&after=" .. batch.next
  until not after
  return removed, batches
end

local function is_kept(w, id) return w:get(id).code ~= "unknown_run" end

describe("pruning", function()
  it("goes by when a run has ended, and frees its key and labels", function()
    local w = new 'saga.wait "w" {}, step "a" { action = function(ctx) ctx:label("n", 1) end }'
    local early, late = w:start({}, "early").id, w:start({}, "late").id
    w:signal(early, "w", {})
    w:advance(2 * HOUR)
    w:signal(late, "w", {})
    w:advance(1000)
    assert.equal(1, prune(w, "1h"))
    assert.same({ false, true }, { is_kept(w, early), is_kept(w, late) })
    assert.equal(1, #w:request("GET", "/v1/runs?label=n=1").runs)
    assert.are_not.equal(early, w:start({}, "early").id)
  end)

  it("works in small batches", function()
    local w = new 'simple "a"'
    for _ = 1, 450 do
      w:start()
    end
    w:advance(2 * HOUR)
    assert.same({ 450, 4 }, { prune(w, "1h") })
  end)

  it("keeps a run that is stuck, or whose detached step is undelivered", function()
    local w = new [[simple "a", simple "z",
      step "tell" { detach = true, action = function() api:post "/tell" end }]]
    w:on("/z", 400, 200)
    w:on("/undo-a", 403)
    w:on("/tell", 500)
    local stuck, told = w:run(), w:run()
    assert.same({ "stuck", "completed" }, { stuck.status, told.status })
    w:advance(2 * HOUR)
    assert.equal(0, prune(w, "1s"))
    w:on("/tell", 200)
    w:advance(2 * HOUR)
    assert.same({ 1, true }, { prune(w, "1s"), is_kept(w, stuck.id) })
  end)

  it("keeps a child for as long as its parent could roll it back", function()
    local w = new(
      'saga.child "k" { saga = "kid" }, saga.wait "w" {}',
      { sagas = { 'return saga "kid" { simple "a" }' } }
    )
    local id = w:start().id
    w:advance(2 * HOUR)
    assert.equal(0, prune(w, "1h"))
    w:signal(id, "w", {})
    w:advance(1000)
    assert.equal(0, prune(w, "1h"))
    w:act(id, "compensate", {})
    assert.same({ "compensated", "a undo-a" }, { w:settle(id).status, w:trail() })
    w:advance(2 * HOUR)
    assert.equal(2, prune(w, "1h"))
  end)

  it("happens by itself only with a retention", function()
    for retention, kept in pairs { [0] = true, [HOUR] = false } do
      local w = new('simple "a"', { engine = { retention = retention } })
      local id = w:run().id
      w:advance(HOUR - 1000)
      assert.is_true(is_kept(w, id))
      w:advance(HOUR)
      assert.equal(kept, is_kept(w, id))
    end
  end)
end)

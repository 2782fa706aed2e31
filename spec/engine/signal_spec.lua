local world = require "spec.support.world"

local function begin(body)
  local w = world.new('return saga "test" { ' .. body .. " }")
  local id = w:start({}, "order/1").id
  w:advance(1000)
  local function signal(name, payload, key)
    return w:request("POST", ("/v1/runs/%s/signals/%s"):format(id, name), payload, key)
  end
  return w, id, signal
end

local HOUR = 3600 * 1000
local RESULT = ", output = function(ctx) return ctx.results.go end"

describe("a wait", function()
  it("ends with its signal, whose payload is its result, also after a restart", function()
    local w, id, signal = begin('simple "a", saga.wait "go" {}, simple "b"' .. RESULT)
    w:advance(48 * HOUR)
    w:restart()
    assert.same({ "waiting", "a" }, { w:get(id).status, w:trail() })
    signal("go", { n = 1 })
    assert.same({ { n = 1 }, "a b" }, { w:settle(id).output, w:trail() })
  end)

  it("consumes early signals once each, in the order of arrival", function()
    local w, id, signal = begin [[
      saga.sleep "z" { duration = "10m" },
      saga.wait "one" { signals = { "y", "x" } }, saga.wait "two" { signals = { "x" } },
      saga.wait "three" { signals = { "y" } },
      output = function(ctx) return { ctx.results.one.n, ctx.results.two.n, ctx.results.three.n } end]]
    signal("x", { n = 1 }, "k")
    signal("x", { n = 1 }, "k")
    signal("y", { n = 2 })
    signal("x", { n = 3 })
    w:restart()
    assert.same({ 1, 3, 2 }, w:settle(id).output)
  end)

  it("gives one signal to one of two branches", function()
    local w, id, signal =
      begin 'saga.parallel "p" { saga.wait "go" {}, saga.wait "too" { signals = { "go" } } }'
    signal "go"
    w:advance(1000)
    assert.equal("waiting", w:get(id).status)
    signal "go"
    assert.equal("completed", w:settle(id).status)
  end)

  for _, timeout in ipairs { '"10m"', 'function() return "10m" end' } do
    it("rolls the run back at a timeout of " .. timeout, function()
      local w, id = begin('simple "a", saga.wait "go" { timeout = ' .. timeout .. " }")
      w:advance(9 * 60 * 1000)
      assert.equal("waiting", w:get(id).status)
      local failure = w:settle(id).failure
      assert.same(
        { "go", "timeout", "signal_overdue", "a undo-a" },
        { failure.step, failure.kind, failure.code, w:trail() }
      )
    end)
  end

  it("is a dead letter when it times out past a pivot, until a signal comes", function()
    local w, id, signal =
      begin 'step "a" { action = print, pivot = true }, saga.wait "go" { timeout = "1m" }'
    assert.equal("stuck", w:settle(id).status)
    assert.equal("waiting", w:act(id, "retry").status)
    assert.equal("stuck", w:settle(id).status)
    assert.same({ "completed", 0 }, { signal("go").status, w:letters().total })
  end)

  it("can be skipped or cancelled, and not migrated into a sleep", function()
    local w, id = begin('saga.wait "go" {}' .. RESULT)
    w:deploy 'return saga "test" { saga.sleep "go" { duration = "1s" } }'
    assert.matches("another kind of step", w:act(id, "migrate", {}).detail)
    assert.equal(5, w:act(id, "skip", { step = "go", reason = "by phone", data = 5 }).output)
    w, id = begin 'simple "a", saga.wait "go" {}'
    w:act(id, "cancel")
    assert.same({ "compensated", "a undo-a" }, { w:settle(id).status, w:trail() })
  end)
end)

describe("a signal", function()
  it("is refused with its cause, and a repeat is not", function()
    local w, id, signal = begin 'saga.wait "approve" { input = { n = "integer" } }'
    assert.matches("never waits for a signal 'aprove'.*'approve'", signal("aprove").detail)
    assert.matches("payload.n ", signal("approve", { n = "1" }).detail)
    assert.equal("bad_body", signal("approve", "{").code)
    assert.equal(2, #w:journal(id))
    assert.equal("completed", signal("approve", { n = 1 }, "k").status)
    assert.equal("completed", signal("approve", '{ "n": 1 }', '"k"').status)
    assert.equal("key_reused", signal("approve", { n = 2 }, "k").code)
    assert.equal("wrong_state", signal("approve", { n = 1 }).code)
  end)

  it("is refused by a run that is rolling back", function()
    local w, id, signal = begin 'simple "a", saga.wait "go" {}'
    w:on("/undo-a", 400)
    w:act(id, "cancel")
    assert.matches("rolling back", signal("go").detail)
  end)

  it("is refused past 1,000 that are kept", function()
    local _, _, signal = begin 'saga.wait "first" {}, saga.wait "go" {}'
    for _ = 1, 1000 do
      assert.equal("waiting", signal("go").status)
    end
    assert.matches("limit", signal("go").detail)
    assert.equal("completed", signal("first").status)
  end)

  it("that is kept holds back a migration to a version that would refuse it", function()
    local w, id, signal = begin 'saga.wait "first" {}, saga.wait "go" {}'
    signal("go", { n = "text" })
    for why, wait in pairs {
      ["payload.n "] = '"go" { input = { n = "integer" } }',
      never = '"other" {}',
    } do
      w:deploy('return saga "test" { saga.wait "first" {}, saga.wait ' .. wait .. " }")
      assert.matches(why .. ".*kept a signal 'go'", w:act(id, "migrate", {}).detail)
    end
  end)

  it("reaches a run by its business key", function()
    local w = begin 'saga.wait "go" {}'
    assert.equal("unknown_run", w:request("POST", "/v1/sagas/test/runs/other/signals/go").code)
    assert.equal("unknown_run", w:request("POST", "/v1/sagas/test/runs//signals/go").code)
    assert.equal("completed", w:request("POST", "/v1/sagas/test/runs/order%2F1/signals/go").status)
  end)
end)

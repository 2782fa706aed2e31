-- Routing slips, and the listeners that they are built on.

local json = require "skald.json"
local world = require "spec.support.world"

-- A local activity returns whatever its call is answered with.
local SLIP = [[local slip = require "saga.slip"
  local function own(name) return slip.activity(name) { retries = 0,
    execute = function(_, arguments) return (api:post("/" .. name, arguments)) end,
    compensate = function(_, log, arguments) api:post("/undo-" .. name, { log = log, arguments = arguments }) end } end
  return slip "test" { own "a", own "b", own "c",
    slip.activity "r" { service = api, execute = "/r", compensate = "/undo-r", retries = 0 },
    subscribers = { { service = saga.service "other", path = "/events" },
      { service = saga.service "other", path = "/ends", events = { "slip_completed" } } } }]]

local function new()
  local w = world.new(SLIP)
  w:on("*", function(call) return { 200, { log = call.path } } end)
  return w
end

local function itinerary(names)
  local entries = json.array()
  for name in names:gmatch "%S+" do
    entries[#entries + 1] = { name = name }
  end
  return { itinerary = entries }
end

local function trail(w) return (w:trail():gsub(" ?events", ""):gsub(" ?ends", "")) end

local function events(w)
  w:advance(120000)
  local bodies, seen, told = {}, {}, {}
  for _, call in ipairs(w:calls_to "/events") do
    bodies[#bodies + 1], seen[call.key] = not seen[call.key] and call.json or nil, true
  end
  table.sort(bodies, function(a, b) return a.seq < b.seq or a.seq == b.seq and a.type < b.type end)
  for i, body in ipairs(bodies) do
    told[i] = body.type:gsub("^activity_", (body.activity or "") .. ":")
  end
  return table.concat(told, " "), bodies
end

describe("a routing slip", function()
  it("runs its itinerary, with variables filling in missing arguments", function()
    local w = new()
    w:on("/a", { 200, { variables = { x = 2, y = json.null, z = 3 } } })
    local run = w:run {
      variables = { x = 1, y = 1 },
      itinerary = {
        { name = "a" },
        { name = "r", arguments = { z = 9, x = json.null } },
        { name = "a" },
      },
    }
    assert.same({ variables = { x = 2, z = 3 }, terminated = false }, run.output)
    assert.same({ x = 1, y = 1 }, w:calls_to("/a")[1].json)
    assert.same(
      { slip = run.id, activity = "r", arguments = { x = 2, z = 9 } },
      w:calls_to("/r")[1].json
    )
    assert.equal("a:completed r:completed a:completed slip_completed", (events(w)))
    assert.same({ 1, run.id }, { #w:calls_to "/ends", w:calls_to("/ends")[1].json.slip })
  end)

  it("compensates in reverse with each log, but not what left none or plainly faulted", function()
    local w = new()
    w:on("/b", 200)
    w:on("/c", { 400, { code = "no" } })
    assert.equal("compensated", w:run(itinerary "a b r c").status)
    assert.equal("a b r c undo-r undo-a", trail(w))
    assert.same(
      { "/r", "/a" },
      { w:calls_to("/undo-r")[1].json.log, w:calls_to("/undo-a")[1].json.log }
    )
    local told, bodies = events(w)
    assert.equal(
      "a:completed b:completed r:completed c:faulted r:compensated a:compensated slip_faulted",
      told
    )
    assert.same({ "no", "no" }, { bodies[4].failure.code, bodies[7].failure.code })
  end)

  for name, log in pairs { a = false, r = json.null } do
    it("compensates activity " .. name .. " with no log when its outcome is unknown", function()
      local w = new()
      w:on("/" .. name, "timeout")
      w:run { itinerary = { { name = name, arguments = { n = 1 } } } }
      local undo = w:calls_to("/undo-" .. name)[1].json
      assert.same({ log, { n = 1 } }, { undo.log or false, undo.arguments })
    end)
  end

  for revision, expected in pairs {
    ['[{"name":"r"},"..."]'] = "a r b c",
    ['["...",{"name":"r"}]'] = "a b c r",
    ['[{"name":"r"},{"name":"r"}]'] = "a r r",
    ["[]"] = "a",
  } do
    it("can be revised to " .. revision, function()
      local w = new()
      w:on("/a", { 200, '{"revise":' .. revision .. "}" })
      assert.same({ "completed", expected }, { w:run(itinerary "a b c").status, trail(w) })
      assert.matches("^a:completed slip_revised", (events(w)))
    end)
  end

  it("can be terminated, which compensates nothing", function()
    local w = new()
    w:on("/r", { 200, { terminate = true, variables = { why = "enough" } } })
    assert.same(
      { variables = { why = "enough" }, terminated = true },
      w:run(itinerary "a r b").output
    )
    assert.same({ "a r", "a:completed r:completed slip_terminated" }, { trail(w), (events(w)) })
  end)

  it("takes a callback's result as a local activity's log", function()
    local w = new()
    w:on("/a", 202)
    w:on("/b", 400)
    local id = w:start(itinerary "a b").id
    w:call_back(w:await_call "/a", { ok = true, result = { ticket = 7 } })
    w:settle(id)
    assert.same({ ticket = 7 }, w:calls_to("/undo-a")[1].json.log)
  end)

  it("compensates a message whose callback has no result, or null", function()
    for _, body in ipairs { '{"ok":true}', '{"ok":true,"result":null}' } do
      local w = new()
      w:on("/a", 202)
      w:on("/b", 400)
      local id = w:start(itinerary "a b").id
      w:call_back(w:await_call "/a", body)
      assert.same({ "compensated", "a b undo-a" }, { w:settle(id).status, trail(w) })
    end
  end)

  it("takes what a probe finds as the outcome, and gives a confirm the log", function()
    local w = world.new [[local slip = require "saga.slip"
      return slip "test" { slip.activity "a" { retries = 0, execute = function() api:post "/a" end,
        probe = function(_, arguments) return { log = "found", variables = { txn = arguments.n } } end,
        confirm = function(_, log, arguments) api:post("/confirm", { log, arguments }) end } }]]
    w:on("/a", "timeout")
    assert.same(
      { txn = 7 },
      w:run({ itinerary = { { name = "a", arguments = { n = 7 } } } }).output.variables
    )
    assert.same({ "found", { n = 7 } }, w:calls_to("/confirm")[1].json)
  end)

  it("cannot move to a version that lacks an activity", function()
    local w = new()
    w:on("/a", 202)
    local id = w:start(itinerary "a b").id
    w:advance(100)
    w:deploy((SLIP:gsub('own "b"', 'own "b2"')))
    assert.matches("'itinerary[].b' may still be visited", w:act(id, "migrate").detail, 1, true)
  end)

  it("tells of a compensation that fails, and of a completed slip that is taken back", function()
    local w = new()
    w:on("/undo-a", 400, 200)
    local id = w:run(itinerary "a").id
    assert.equal("stuck", w:act(id, "compensate?wait=1m").status)
    w:act(id, "retry")
    assert.equal(
      "a:completed slip_completed a:compensation_failed slip_compensation_failed a:compensated slip_compensated",
      (events(w))
    )
  end)

  it(
    "delivers every event through crashes and a subscriber's outage, and waits for none",
    function()
      local w = new()
      w:on("/events", "timeout", 500, 503, 500, 200)
      local id = w:start(itinerary "a b").id
      for _ = 1, 4 do
        w:advance(7)
        w:restart()
      end
      assert.equal("completed", w:settle(id).status)
      assert.is_true(w:now() < 1000)
      assert.equal("a:completed b:completed slip_completed", (events(w)))
      assert.equal(200, w.calls[#w.calls].status)
    end
  )

  for reply, problem in pairs {
    ['{"logs":1}'] = "must return nothing, or a table with log, variables, revise or terminate, not 'logs'",
    ['{"log":1,"variables":[1]}'] = "returned `variables` that are not an object",
    ['{"log":1,"revise":[{"name":"x"}]}'] = "entry 1 of the revised itinerary names 'x', which is none of the activities: a, b, c, r",
  } do
    it("rolls back an activity that returns " .. reply, function()
      local w = new()
      w:on("/a", { 200, reply })
      assert.matches(problem, w:run(itinerary "a b").failure.message, 1, true)
      assert.equal("a undo-a", trail(w))
    end)
  end

  it("is refused at the start if it lists an unknown activity, and may list none", function()
    local w = new()
    assert.equal(
      "input.itinerary[2] names 'x', which is none of the activities: a, b, c, r",
      w:start(itinerary "a x").detail
    )
    assert.equal("completed", w:run(itinerary "").status)
  end)
end)

describe("a listener", function()
  it("that has a bug raises an alert, and the run goes on", function()
    local w = world.new [[return saga "test" { simple "a", simple "b",
      listeners = { attempt_succeeded = function() api:post "/no" end } }]]
    assert.same({ "completed", "a b" }, { w:run().status, w:trail() })
    w:advance(1000)
    assert.same({ "listener", "CRITICAL" }, { w.mail[1].json.phase, w.mail[1].json.level })
    assert.matches("only a step's own functions can call a service", w.mail[1].json.message)
  end)

  it("alone can notify", function()
    local w =
      world.new 'return saga "test" { step "a" { action = function() api:notify("/x") end } }'
    assert.matches("notify is for a saga's listeners", w:run().failure.message)
  end)
end)

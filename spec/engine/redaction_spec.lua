local json = require "skald.json"
local world = require "spec.support.world"

local CARD = "4242424242424242"

local function new(body)
  return world.new('return saga "test" { ' .. body .. " }", { engine = { redact = "card cvc" } })
end

local function assert_hidden(w, id)
  w:advance(20000)
  for _, target in ipairs { "runs", "runs/" .. id, "runs/" .. id .. "/journal", "dead-letters" } do
    local _, status, text = w:request("GET", "/v1/" .. target)
    assert.equal(200, status)
    assert.truthy(json.decode(text), text)
    assert.not_matches(CARD, text)
  end
  for _, alert in ipairs(w.mail) do
    assert.not_matches(CARD, alert.body)
  end
end

describe("a redacted field", function()
  it("is masked at any depth and in any case, while steps get it whole", function()
    local w = new [[step "a" { action = function(ctx) return api:post("/a", ctx.input) end },
      output = function(ctx) return ctx.input end]]
    local input = { pay = { { Card = CARD, cvc = 123, n = 9007199254740993 } }, cardholder = "Al" }
    local run = w:run(input)
    local masked =
      { pay = { { Card = "***", cvc = "***", n = 9007199254740993 } }, cardholder = "Al" }
    assert.same({ masked, masked, input }, { run.input, run.output, w.calls[1].json })
    assert_hidden(w, run.id)
  end)

  for name, call in pairs {
    ["a body"] = 'api:post("/undo", { number = ctx.input.card })',
    ["a form"] = 'api:post("/undo", nil, { form = { source = { card = ctx.input.card } } })',
    ["a query"] = 'api:get("/undo", { query = { n = ctx.input.card } })',
    ["a log line"] = 'ctx:log("trying", ctx.input.card); api:post "/undo"',
    ["a label"] = 'ctx:label("n", ctx.input.card); api:post "/undo"',
    ["an error"] = 'error("no such card as " .. ctx.input.card)',
  } do
    it("does not come out through " .. name, function()
      local w = new(
        ('step "a" { action = function() end, compensate = function(ctx) %s end }, simple "z"'):format(
          call
        )
      )
      w:on("/z", 400)
      w:on("/undo", { 403, { message = "the card " .. CARD .. " is closed" } })
      local run = w:run { card = CARD }
      assert.equal("stuck", run.status)
      assert_hidden(w, run.id)
      assert.truthy(w.mail[1])
    end)
  end

  it("is blanked however it is spelled, and where it is cut off", function()
    local w = new [[step "a" { action = function(ctx)
      local card = ctx.input.card
      ctx:log("card: " .. card, "or", card); ctx:label("cvc", 737)
      api:post("/a", { copy = card }, { query = { copy = card } }) end }]]
    for _, card in ipairs { "4111 9999 9999 9999", 'pa"99\\99', "a b@99/99" } do
      w:on("/a", { 400, ("x"):rep(2041) .. card })
      local run = w:run { card = card, copy = card }
      local shown = json.encode { run, w:journal(run.id) }
      assert.is_nil(shown:gsub('"[%x-]+"', ""):gsub('"20[^"]+Z"', ""):find "99", shown)
      assert.not_matches('"737"', shown)
    end
    assert.equal("bad_parameter", w:request("GET", "/v1/runs?label=cvc=737").code)
  end)

  it("changes nothing that a script sees", function()
    local w = new [[step "a" { optional = true, action = function() api:post "/a" end },
      step "b" { action = function(ctx) api:post("/b", ctx.failures.a) end }]]
    w:on("/a", { 400, { code = "paypal_down", message = "Your card: declined" } })
    w:run { card = "paypal" }
    assert.equal("paypal_down", w.calls[2].json.code)
    assert.matches("Your card: declined", w.calls[2].json.message)
  end)

  it("stays masked when it is known only from a reply, or from a parent", function()
    local w = world.new(
      [[return saga "test" { saga.child "k" { saga = "kid", input = function(ctx) return { pan = ctx.input.card } end } }]],
      {
        engine = { redact = "card" },
        sagas = {
          [[return saga "kid" { step "a" { action = function() error(api:get("/a").card) end } }]],
        },
      }
    )
    w:on("/a", { 200, { card = "x" .. CARD } })
    local run = w:run { card = CARD }
    assert_hidden(w, run.steps[1].child)
    w:on("/a", { 200, { card = CARD } })
    assert_hidden(w, w:run().id)
  end)

  it("leaves valid JSON and the other fields, in random documents", function()
    math.randomseed(7)
    local NAMES = { "card", "a", 'q"', "\\", "é", "cvc", ":", "{" }
    local LEAVES = { CARD, 1, -0.5, true, json.null, "", '"', "\\", "}", "a,b", "\0\n" }
    local function draw(depth)
      if depth == 0 or math.random(3) == 1 then
        local leaf = LEAVES[math.random(#LEAVES)]
        return leaf, leaf == CARD and ("*"):rep(#CARD) or leaf
      end
      local is_list = math.random(2) == 1
      local plain, masked = is_list and json.array() or {}, is_list and json.array() or {}
      for i = 1, math.random(0, 4) do
        local name = is_list and i or NAMES[math.random(#NAMES)]
        plain[name], masked[name] = draw(depth - 1)
        if (name == "card" or name == "cvc") and plain[name] ~= json.null then
          masked[name] = "***"
        end
      end
      return plain, masked
    end
    local w = new 'saga.wait "w" {}'
    for _ = 1, 200 do
      local plain, masked = draw(4)
      assert.same({ card = "***", rest = masked }, w:start({ card = CARD, rest = plain }).input)
    end
  end)
end)

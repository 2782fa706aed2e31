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

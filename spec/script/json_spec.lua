local json = require "skald.json"
local world = require "spec.support.world"

describe("JSON", function()
  for _, text in ipairs {
    "9223372036854775807",
    "-9223372036854775808",
    "9007199254740993",
    "9223372036854775808",
    "-9223372036854775809",
    "123456789012345678901234567890",
    "100000000000000000000",
    "19.99",
    "0.1",
    "100.0",
    "-0.0",
    "0.30000000000000004",
    "0.12345678901234567890123",
    "1e400",
    "1e-400",
    "1e+100",
    "[]",
    "{}",
    "[[],{},null,[null]]",
    '{"a":null,"b":false}',
    '"a\\u0000b"',
    '"中文/😀\\n\\"\\\\"',
    '{"":1}',
  } do
    it(
      "keeps " .. text .. " as it is",
      function() assert.equal(text, json.encode(json.decode(text))) end
    )
  end

  it("gives Lua numbers wherever they are exact", function()
    local values =
      json.decode "[42, 42.0, 19.990, 1E2, 9223372036854775808, 0.1000000000000000055511]"
    local types = {}
    for i, value in ipairs(values) do
      types[i] = json.type(value)
    end
    assert.same({ "integer", "number", "number", "number", "exact", "exact" }, types)
    assert.equal("9223372036854775808", tostring(values[5]))
    assert.has_error(function() return values[5] + 1 end)
  end)

  it(
    "joins surrogate pairs",
    function() assert.equal("😀\u{2D800}", json.decode [["\ud83d\ude00\ud876\udc00"]]) end
  )

  it(
    "sorts keys",
    function()
      assert.equal(
        '{"A":1,"a":{"x":1,"y":2},"é":3}',
        json.encode { ["é"] = 3, a = { y = 2, x = 1 }, A = 1 }
      )
    end
  )

  it("reads back any float and any text", function()
    math.randomseed(7)
    for _ = 1, 3000 do
      local float = ("d"):unpack(("i8"):pack(math.random(0)))
      local text =
        utf8.char(math.random(0, 0x7f), math.random(0x80, 0xd7ff), math.random(0xe000, 0x10ffff))
      if float == float and math.abs(float) ~= math.huge then
        assert.same({ float, text }, json.decode(json.encode { float, text }))
      end
    end
  end)

  for _, text in ipairs {
    "",
    " ",
    "{",
    "[1,]",
    '{"a":1,}',
    "[1 2]",
    "1 2",
    "{} x",
    "{'a':1}",
    "NaN",
    "-Infinity",
    "nul",
    "True",
    "01",
    "1.",
    ".5",
    "-",
    "+1",
    "1e",
    "0x10",
    '"a\nb"',
    '"\\x"',
    '"\\ud800"',
    '"\\udc00"',
    '"\xff"',
    '"\xc0\x80"',
    '{"a\\u0000b":1}',
    "[1]\0",
    "// c\n1",
    '"abc',
    '"abc\\',
    "{1:2}",
    "]",
    "truefalse",
  } do
    it(("refuses %q"):format(text):gsub("[\n\128-\255]", "?"), function()
      local value, problem = json.decode(text)
      assert.is_nil(value)
      assert.matches("at line %d+, column %d+$", problem)
    end)
  end

  for expected, value in pairs {
    ["an infinity or NaN at .a"] = { a = 0 / 0 },
    ["not UTF-8 at [1]"] = { "\xff" },
    ["a list with a gap"] = { 1, nil, 3 },
    ["both a list and a record"] = { 1, a = 2 },
    ["neither a string nor a position"] = { [0] = 1 },
  } do
    it(
      "cannot write " .. expected,
      function() assert.matches(expected, select(2, pcall(json.encode, value)), nil, true) end
    )
  end

  it("cannot write a cycle", function()
    local cycle = {}
    cycle.self = cycle
    assert.matches("a cycle", select(2, pcall(json.encode, cycle)))
  end)

  describe("in a run", function()
    local ECHO =
      [[return saga "test" { step "a" { action = function(ctx) return api:post("/echo", ctx.input) end },
      saga.sleep "z" { duration = 5 }, output = function(ctx) return ctx.results.a end }]]

    it("is exact from the input, through a participant and a restart, to the output", function()
      local text =
        '{"big":18446744073709551617,"e":[],"id":9007199254740993,"n":null,"o":{},"p":19.99}'
      local w = world.new(ECHO)
      w:on("/echo", function(call) return { 200, call.body } end)
      local id = w:start(text).id
      w:advance(1000)
      w:restart()
      local reply = select(3, w:request("GET", "/v1/runs/" .. id .. "?wait=1m"))
      assert.matches(('"input":%s,"output":%s,'):format(text, text), reply, nil, true)
    end)

    it("may have 131,072 arrays and objects and no more", function()
      local w = world.new(ECHO)
      assert.matches(
        "more arrays and objects than the limit of 131072",
        w:start("[" .. ("{},"):rep(131071) .. "{}]").detail
      )
    end)

    it("may nest 100 deep and no more", function()
      local w = world.new(ECHO)
      assert.equal("completed", w:run(("["):rep(100) .. "1" .. ("]"):rep(100)).status)
      local problem, status = w:start(("["):rep(101) .. ("]"):rep(101))
      assert.equal(400, status)
      assert.matches("depth limit of 100", problem.detail)
    end)
  end)
end)

local world = require "spec.support.world"

describe("a script is refused at load, with its file and line, for", function()
  local ACT = "action = print"
  for _, row in ipairs {
    { "a syntax error", 'return saga "test" {\n\n step "a" {{ }', "3: '}' expected" },
    {
      "an unknown option",
      'return saga "test" { step "a" {\n' .. ACT .. ",\n compnesate = print } }",
      "3: step 'a': unknown option 'compnesate'; did you mean 'compensate'?",
    },
    {
      "an unknown nested option",
      'return saga "test" { step "a" { ' .. ACT .. ",\n compensation = {\n retrys = 1 } } }",
      "3: step 'a': compensation: unknown option 'retrys'; did you mean 'retries'?",
    },
    {
      "an each with nothing to go over",
      '\nreturn saga "test" { saga.each "l" { simple "a" } }',
      "2: each 'l' has no `over` function",
    },
    {
      "an optional bug",
      'return saga "test" { step "a" { ' .. ACT .. ',\n optional = { "bug" } } }',
      "2: step 'a': optional.1 cannot be 'bug'",
    },
    {
      "a pivot in an each",
      'return saga "test" { saga.each "l" { over = print,\n step "a" { pivot = true, '
        .. ACT
        .. " } } }",
      "2: step 'a' cannot be a pivot inside an each",
    },
    {
      "a pivot in an optional node",
      'return saga "test" { saga.sequence "s" { optional = true,\n step "a" { pivot = true, '
        .. ACT
        .. " } } }",
      "2: step 'a' cannot be a pivot inside an optional node",
    },
    {
      "an unknown event",
      'return saga "test" { simple "a",\n listeners = { run_complete = print } }',
      "2: saga 'test': listeners: unknown option 'run_complete'; did you mean 'run_completed'?",
    },
    {
      "an activity with no function",
      'local slip = require "saga.slip"; return slip "test" {\n slip.activity "a" { execute = "/a" } }',
      "2: activity 'a' needs as its `execute` a function",
    },
    {
      "an unknown event of a slip",
      'local slip = require "saga.slip"\nreturn slip "test" { slip.activity "a" { execute = print },'
        .. ' subscribers = { { service = api, path = "/e", events = { "x" } } } }',
      "2: slip 'test' has no event 'x'",
    },
    {
      "a service's name in place of a service",
      'local slip = require "saga.slip"; return slip "test" {\n slip.activity "a" { service = "api", execute = "/a" } }',
      "2: activity 'a' needs as its `service`",
    },
    {
      "an unknown saga option",
      'return saga "test" {\n simple "a",\n ouput = print }',
      "3: saga 'test': unknown option 'ouput'; did you mean 'output'?",
    },
    {
      "an unknown failure kind",
      'return saga "test" { step "a" { ' .. ACT .. ",\n retries = { timout = 1 } } }",
      "2: step 'a': retries: unknown option 'timout'; did you mean 'timeout'?",
    },
    {
      "an unknown function",
      '\nreturn saga "test" { saga.paralel "p" {} }',
      "2: saga.paralel does not exist; did you mean 'parallel'?",
    },
    {
      "a duplicate name",
      'return saga "test" {\n step "a" { '
        .. ACT
        .. ' },\n saga.parallel "p" { step "a" { '
        .. ACT
        .. " } } }",
      "3: step 'a' is a duplicate name: the saga has one already (test.lua:2)",
    },
    {
      "a bad duration",
      'return saga "test" { step "a" { ' .. ACT .. ',\n timeout = "5 secs" } }',
      "2: step 'a': timeout must be a duration",
    },
    {
      "a duration with no unit",
      'return saga "test" {\n saga.sleep "z" { duration = "500" } }',
      "2: sleep 'z': duration must be a duration",
    },
    {
      "a negative duration",
      'return saga "test" {\n saga.sleep "z" { duration = -1 } }',
      "2: sleep 'z': duration must be a duration",
    },
    {
      "a timeout of 0",
      'return saga "test" { step "a" { ' .. ACT .. ",\n timeout = 0 } }",
      "2: step 'a': timeout must be longer than 0",
    },
    {
      "half a retry",
      'return saga "test" { step "a" { ' .. ACT .. ",\n retries = 1.5 } }",
      "2: step 'a': retries must be a whole number",
    },
    {
      "a step with no action",
      'return saga "test" {\n step "a" {} }',
      "2: step 'a' has no action",
    },
    {
      "an action that is no function",
      'return saga "test" {\n step "a" { action = "x" } }',
      "2: step 'a': action must be a function, not 'x'",
    },
    {
      "a step with no braces",
      '\nreturn saga "test" { step "a" }',
      "2: saga 'test' has a function as entry 1, where a step should be; is the { ... }",
    },
    {
      "a gap among the steps",
      '\nreturn saga "test" { simple "a", nil, simple "b" }',
      "2: saga 'test' has nil as entry 2",
    },
    {
      "an empty group",
      'return saga "test" {\n saga.parallel "p" {} }',
      "2: parallel 'p' has no steps",
    },
    {
      "a dot in a name",
      '\nreturn saga "test" { step "a.b" {} }',
      "2: the name of a step cannot contain '.'",
    },
    {
      "an unknown input type",
      'return saga "test" { simple "a", input = {\n n = "intger" } }',
      "2: saga 'test': input.n has the unknown type 'intger'; did you mean 'integer'?",
    },
    { "no return", 'saga "test" {\n simple "a" }', "2: the file must end by returning a saga" },
    { "a new global", "\nhelper = 1", "2: cannot set the global 'helper'" },
    {
      "a misspelt compensator",
      'return saga "test" { step "a" { action = print,\n compensate = refnud } }',
      "2: 'refnud' is not defined",
    },
    { "__concat", "local T = {}\nfunction T.__concat() end", "2: __concat is not available" },
    {
      "a full-width comma",
      "\nlocal t = { 1， 2 }",
      "2: '}' expected near '<\\239>'; is that a full-width mark",
    },
    {
      "a pivot in a parallel",
      'return saga "test" { saga.parallel "p" { saga.sequence "s" {\n step "a" { action = print, pivot = true } } } }',
      "2: step 'a' cannot be a pivot inside a parallel",
    },
    {
      "a detached step with a compensator",
      'return saga "test" {\n step "a" { action = print, compensate = print, detach = true } }',
      "2: step 'a' is detached, so it cannot have `compensate`",
    },
    {
      "an unknown kind to degrade on",
      'return saga "test" { step "a" { action = print,\n compensation = { degrade = { "rejcted" } } } }',
      "2: step 'a': compensation.degrade.1 cannot be 'rejcted'; did you mean 'rejected'?",
    },
    {
      "a step named output",
      'return saga "test" {\n step "output" { action = print } }',
      "2: step 'output' needs another name",
    },
    {
      "a missing module",
      '\nrequire "money"',
      "2: module 'money' not found: there is no lib/money.lua",
    },
    {
      "a call at load",
      '\napi:get "/x"',
      "2: only a step's own functions can call a service",
    },
    { "an endless loop", "\nwhile true do end", "2: the script went past its CPU limit" },
  } do
    it(row[1], function()
      local loaded, problem = pcall(world.new, row[2], { limits = { cpu = 200 } })
      assert.is_false(loaded)
      assert.matches("test.lua:" .. row[3], problem, nil, true)
    end)
  end
end)

describe("an input", function()
  local w = world.new [[return saga "test" { simple "a", input = {
    id = "string", amount = "integer", rate = "number?", tags = "array?",
    lines = { { sku = "string", ["sizes?"] = { "integer" } } },
    ["ship?"] = { express = "boolean" } } }]]

  it("is taken if it matches", function()
    for _, input in ipairs {
      '{"id":"订单","amount":1,"lines":[]}',
      '{"id":"","amount":-1,"rate":null,"ship":null,"tags":[1,"a"],"lines":[{"sku":"a","sizes":[1]}]}',
      '\xef\xbb\xbf{"id":"a","amount":9223372036854775807,"rate":2,"lines":[],"ship":{"express":false}}\r\n',
    } do
      assert.equal(202, select(2, w:start(input)), input)
    end
  end)

  for input, expected in pairs {
    ['{"amount":1,"lines":[]}'] = "input.id is missing",
    ['{"id":null,"amount":1,"lines":[]}'] = "input.id must be a string, not null",
    ['{"id":"a","amount":"1","lines":[]}'] = "input.amount must be an integer, not a string",
    ['{"id":"a","amount":19.99,"lines":[]}'] = "input.amount must be an integer, not 19.99",
    ['{"id":"a","amount":9223372036854775808,"lines":[]}'] = "input.amount must be an integer, not a number with more",
    ['{"id":"a","amount":1,"lines":{}}'] = "input.lines must be an array, not an object",
    ['{"id":"a","amount":1,"lines":[{"sku":"a"},{"sku":"b","sizes":[1,true]}]}'] = "input.lines[2].sizes[2] must be an integer, not true",
    ['{"id":"a","amount":1,"lines":[],"rat":1}'] = "input.rat is not a known field; did you mean 'rate'?",
    ["[]"] = "input must be an object, not an array",
  } do
    it("is refused when " .. expected, function()
      local commits = w:advance(1000) or w.commits
      local problem, status = w:start(input)
      assert.same({ 422, commits }, { status, w.commits })
      assert.matches(expected, problem.detail, nil, true)
    end)
  end
end)

-- The part of Spring's expression language that machines may use.

local expression = require "saga.seata.expression"
local json = require "skald.json"

local ROOT =
  json.decode [[{"a": 7, "f": 19.99, "s": "it's", "no": false, "z": null, "名": 1, "id": 9007199254740993, "big": 1e400,
  "m": {"k": "v", "ok": true}, "l": [{"n": 1}, {"n": 2}, {}], "empty": [], "i": 1}]]

local function outcome(text)
  local ran, value = pcall(function() return expression.compile(text)(ROOT) end)
  return ran and json.encode(value) or value.fault
end

describe("an expression", function()
  for text, wanted in pairs {
    ["[a]"] = "7",
    ["a"] = "7",
    ["['a']"] = "7",
    ["[no]"] = "false",
    ["[z]"] = "null",
    ["[missing]"] = "null",
    ["[名]"] = "1",
    ["[m].k"] = '"v"',
    ["[m][k]"] = '"v"',
    ["#root.m['k']"] = '"v"',
    ["[l][1].n"] = "2",
    ["[l][i].n"] = "2",
    ["[z]?.k"] = "null",
    ["[m].getK() + [m].isOk()"] = '"vtrue"',
    ["[id]"] = "9007199254740993",
    ["[id] == 9007199254740992L"] = "false",
    ["[a]-2"] = "5",
    ["-[a] / 2"] = "-3",
    ["[a] / 2.0"] = "3.5",
    ["-7 % 4"] = "-3",
    ["1 + 2 * 3"] = "7",
    ["(1 + 2) * 3"] = "9",
    ["[f] > 19.9 and [f] lt 2e1"] = "true",
    ["[a] == 7.0"] = "true",
    ["[a] == '7'"] = "false",
    ["[z] < 0"] = "true",
    ["[big] > 1"] = "true",
    ["![no] && not [no]"] = "true",
    ["[no] && [z].k"] = "false",
    ["true || [z].k"] = "true",
    ["[s] == 'it''s'"] = "true",
    ['"a" < "b"'] = "true",
    ["[a] > 1 ? 'x' : 'y'"] = '"x"',
    ["[z] ?: 3"] = "3",
    ["NULL"] = "null",
    ["[l].size() + [m].size() + [empty].size()"] = "5",
    ["[empty].isEmpty()"] = "true",
    ["{1, [a], null}"] = "[1,7,null]",
    ["[l].?[#this[n] == null].size()"] = "1",
    ["[l].?[n > #root.i]"] = '[{"n":2}]',
    ["[l].![n]"] = "[1,2,null]",
    ["[l].^[n != null].n"] = "1",
    ["[l].$[n != null].n"] = "2",
    ["{'a','b'}.contains('b')"] = "true",
    ["[s].toUpperCase().startsWith('IT')"] = "true",
    ["[m].get('k').equals('v')"] = "true",
    ["#root.containsKey('z')"] = "true",
    ["[z].k"] = "cannot read 'k' of null",
    ["[z][k]"] = "cannot index null",
    ["[z].size()"] = "cannot call size() on null",
    ["[l][3]"] = "index 3 is outside a list of 3",
    ["1 / 0"] = "division by zero",
    ["[a] && true"] = "a number is not true or false",
    ["[a] < 'x'"] = "cannot compare a number with a string",
    ["[big] + 1"] = "cannot compute with 1e400 exactly",
    ["T(java.lang.Math).abs(1)"] = "Java's types and beans are not supported",
    ["@bean.x"] = "Java's types and beans are not supported",
    ["[s].matches('x')"] = "the method matches() is not supported",
    ["[s] matches 'x'"] = "expected an operator at 'matches 'x''",
    ["[a] = 1"] = "expected an operator at '= 1'",
    ["[a] =="] = "expected a value at its end",
    ["'open"] = "expected a closing ' at 'open'",
    ["#x"] = "there is no variable #x",
    [("("):rep(500)] = "it is nested more than 60 deep",
  } do
    it(text:sub(1, 50), function() assert.equal(wanted, outcome(text)) end)
  end
end)

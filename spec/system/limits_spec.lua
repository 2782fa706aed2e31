-- Each limit of docs/limits.md that input can reach, passed by far, in a process with little memory and time.

local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"

-- A sanitizer reserves terabytes.
local CAPPED = process.IS_SANITIZED and { "prlimit", "--cpu=80" }
  or { "prlimit", "--cpu=20", "--data=" .. (1 << 30) }

-- 64 MiB. A byte at a time, making it could meet the CPU limit first.
local HUGE = '("x"):rep(1 << 13):rep(1 << 13)'

local function action(code) return ('step "s" { action = function(ctx) %s end }'):format(code) end

describe("past the limit on", function()
  after_each(process.clean_up)

  for _, row in ipairs {
    { "a result's size", action("return " .. HUGE), "size limit" },
    { "a request's size", action(('api:post("/a", { %s })'):format(HUGE)), "size limit" },
    {
      "a raw request's size",
      action(('api:post("/a", %s, { raw = true })'):format(HUGE)),
      "size limit",
    },
    {
      "a form's size",
      action 'api:post("/a", nil, { form = { a = ("x"):rep(5e6) } })',
      "size limit",
    },
    { "a path's size", action 'api:post("/" .. ("x"):rep(1 << 21))', "256 KiB" },
    {
      "a query's size",
      action 'api:post("/a", {}, { query = { q = ("x"):rep(1 << 21) } })',
      "256 KiB",
    },
    {
      "headers' size",
      action 'api:post("/a", {}, { headers = { X = ("x"):rep(1 << 21) } })',
      "256 KiB",
    },
    { "depth", action "local t = {}; for _ = 1, 1e5 do t = { t } end; return t", "depth limit" },
    {
      "arrays and objects",
      action "local t = {}; for i = 1, 131100 do t[i] = {} end; return t",
      "more arrays and objects",
    },
    { "CPU", action "while true do pcall(function() while true do end end) end", "CPU limit" },
    {
      "memory",
      action 'local t = {}; for i = 1, 1e6 do t[i] = ("x"):rep(1 << 20) .. i end',
      "memory limit",
      'cpu = "60s"',
    },
    {
      "steps",
      'saga.machine "m" { next = function() return "s" end, ' .. action "" .. " }",
      "steps",
      "steps = 2000",
    },
    { "children", 'saga.child "c" { saga = "test" }', "levels" },
    { "calls", action 'while true do api:get "/a" end', "at most 10000 calls", 'cpu = "60s"' },
    { "labels", action 'for i = 1, 1e6 do ctx:label("n" .. i, i) end', "KiB of labels" },
    { "a lock's value", 'lock = function() return ("x"):rep(1 << 20) end, simple "a"', "255" },
    {
      "brackets",
      action 'local t = { a = 1 }; for _ = 1, 99 do t = { a = t } end; api:post("/a", nil, { form = t })',
      "more than 16 deep",
    },
  } do
    it(row[1] .. ", a run is rolled back", function()
      local p = project.new(
        ('return saga "test" { defaults = { timeout = "80s" }, %s }'):format(row[2]),
        ("services = { api = URL }; limits = { %s }"):format(row[4] or "")
      )
      local run = p:run { under = CAPPED }
      assert.equal("compensated", run.status)
      assert.matches(row[3], run.failure.message)
    end)
  end

  for _, row in ipairs {
    { "a name", 'return saga "test" { simple(("x"):rep(1 << 20)) }', "128" },
    {
      "nodes in nodes",
      'local n = simple "a"; for i = 1, 5000 do n = saga.sequence("n" .. i) { n } end; return saga "test" { n }',
      "64",
    },
    { "a duration", 'return saga "test" { saga.sleep "s" { duration = "1e300d" } }', "duration" },
    { "a script's load", "while true do end", "CPU limit" },
  } do
    it(row[1] .. ", a script is refused", function()
      local child = project.new(row[2]):spawn_run({ under = CAPPED }):wait()
      assert.same({ 2, row[3] }, { child.status, child.err:match(row[3]) }, child.err:sub(1, 300))
    end)
  end

  it("what a request may hold, it is refused, and the server goes on", function()
    local p = project.new 'return saga "test" { saga.wait "first" {}, saga.wait "w" {} }'
    local port = p:serve({ under = CAPPED }).port
    local run = "runs/" .. p:start().json.id
    for expected, reply in pairs {
      ["size limit"] = p:start("", "", { ["Content-Length"] = 1 << 40 }),
      ["depth limit"] = p:start(("["):rep(4000000)),
      ["more arrays and objects"] = p:start("[" .. ("{},"):rep(1300000) .. "{}]"),
      ["1 to 255 bytes"] = p:start({}, "", { ["Idempotency-Key"] = ("k"):rep(60000) }),
      ["up to 1h"] = p:start({}, "?wait=99d"),
      ["from 1 to 1000"] = http.get(port, "/v1/runs?limit=99999999999999999999"),
      ["2000"] = p:post(run .. "/cancel", { reason = ("r"):rep(1 << 20) }),
    } do
      assert.same(
        { 4, expected },
        { reply.status // 100, reply.json.detail:match(expected) },
        reply.body:sub(1, 300)
      )
    end
    assert.equal(400, http.get(port, "/healthz", { Padding = ("x"):rep(1 << 20) }).status or 400)
    local taken = 0
    while p:post(run .. "/signals/w", { ("x"):rep(1 << 20) }).status == 200 do
      taken = taken + 1
    end
    assert.near(16, taken, 1)
  end)
end)

-- Metrics, traces, logs, exports and tokens, with the real binary.

local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local project = require "spec.support.project"

local SAGA = [[return saga "test" { defaults = { backoff = "1ms" },
  step "note" { action = function(ctx) ctx:log(ctx.input.note); ctx:label("n", ctx.input.n or 0) end },
  simple "a", simple "z" }]]
local TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
local NASTY = "\27[2Jone\ntwo\u{9b}\u{202e}"

local function assert_no_controls(output)
  for _, control in ipairs { "\27", "\u{9b}", "\u{202e}", "\ntwo" } do
    assert.is_nil(output:find(control, 1, true), output)
  end
end

describe("a server", function()
  local p
  before_each(function() p = project.new(SAGA) end)
  after_each(process.clean_up)

  local function run(input, headers) return p:start(input, "?wait=60s", headers).json end

  it("has metrics that promtool passes, and that count what has happened", function()
    p:serve()
    p.mock:on("/a", 500, 200)
    p.mock:on("/z", 200, 400)
    p.mock:on("/undo-a", 200, 403)
    local statuses = { run().status, run().status, run().status }
    assert.same({ "completed", "compensated", "stuck" }, statuses)
    p.folder:skald { "reload" }
    local reply = http.get(p.server.port, "/metrics")
    local checked =
      process.run(process.ROOT .. "/build/promtool", { "check", "metrics", stdin = reply.body })
    assert.same({ 0, "" }, { checked.status, checked.out .. checked.err })
    assert.matches("^text/plain", reply.headers["content-type"])
    local samples = {}
    for name, value in reply.body:gmatch "\n([^#]%S*) (%S+)" do
      samples[assert(name:match "^skald_(.*)"):gsub('"', "")] = tonumber(value)
    end
    for name, value in pairs {
      ["runs_started_total{saga=test}"] = 3,
      ["runs{saga=test,status=stuck}"] = 1,
      ["runs{saga=test,status=running}"] = 0,
      ["runs_ended_total{saga=test,status=compensated}"] = 1,
      ["run_duration_seconds_count{saga=test,status=completed}"] = 1,
      ["step_duration_seconds_count{saga=test,step=a,phase=action}"] = 4,
      ["step_retries_total{saga=test,step=a,phase=action}"] = 1,
      ["step_failures_total{saga=test,step=z,kind=rejected}"] = 2,
      ["compensations_total{saga=test,outcome=succeeded}"] = 1,
      ["compensations_total{saga=test,outcome=failed}"] = 1,
      ["service_calls_total{service=api,outcome=failed}"] = 1,
      ["service_calls_queued{service=api}"] = 0,
      ["reloads_total{outcome=succeeded}"] = 1,
      dead_letters = 1,
    } do
      assert.equal(value, samples[name], name)
    end
    assert.is_true(samples.commit_duration_seconds_count > 3)
    assert.is_true(samples.oldest_dead_letter_age_seconds > 0)
  end)

  it("lists every metric in its manual", function()
    p:serve()
    local manual = require("spec.support.manual").read "docs/watching.md"
    for name in http.get(p.server.port, "/metrics").body:gmatch "# TYPE skald_(%S+)" do
      assert.truthy(manual:find("`" .. name .. "`", 1, true), name)
    end
  end)

  it("passes a caller's trace on, to compensators after a crash too", function()
    p:serve()
    p.mock:on("/z", "hold", 400)
    local started =
      p:start({}, "", { traceparent = TRACE, tracestate = "a=1\r\ntracestate: b=2" }).json
    p.mock:await_call "/z"
    p.server:stop "sigkill"
    p:serve()
    local headers = p.mock:await_call("/undo-a").headers
    assert.same({ TRACE, "a=1,b=2" }, { headers.traceparent, headers.tracestate })
    assert.equal(TRACE:sub(4, 35), started.trace_id)
  end)

  it("begins a trace of its own where the caller's is not valid", function()
    p:serve()
    for i, bad in ipairs { "nonsense", TRACE:upper(), "00-" .. ("0"):rep(32) .. TRACE:sub(36) } do
      local id = run({}, { traceparent = bad, tracestate = "a=1" }).id
      local headers = p.mock:calls_to("/a")[i].headers
      assert.same({ (id:gsub("-", "")) }, { headers.traceparent:sub(4, 35), headers.tracestate })
    end
  end)

  it("keeps control characters out of its log, and out of what commands print", function()
    p:serve()
    p.mock:on("/z", { 400, { code = NASTY, message = NASTY } })
    p.mock:on("/undo-a", { 403, { code = NASTY, message = NASTY } })
    local id = run({ note = NASTY }).id
    p.server:await_output "is a dead letter"
    assert_no_controls(p.server.err)
    for _, words in ipairs {
      { "runs" },
      { "runs", "--json" },
      { "runs", "--format=csv" },
      { "runs", "--format=jsonl" },
      { "show", id, "--all" },
      { "dead-letters" },
    } do
      local printed = p.folder:skald(words).out
      assert.matches("one", printed)
      assert_no_controls(printed)
    end
  end)

  it("logs JSON on request, with redacted fields masked", function()
    p:configure 'services = { api = URL }; redact = { "card" }'
    local server = p.folder:spawn { "serve", "sagas", "--listen=127.0.0.1:0", "--log=json" }
    server.port, p.server = tonumber(server:await_output "listening on http://[%d.]+:(%d+)"), server
    local id = run({ card = "4242424242424242", note = "4242424242424242 " .. NASTY }).id
    server:stop()
    local found
    for line in server.err:gmatch "[^\n]+" do
      local entry = assert(json.decode(line), line)
      found = entry.run == id and entry or found
    end
    assert.matches(("*"):rep(16) .. " " .. NASTY, found.message, 1, true)
    assert.not_matches("4242", server.err .. p.folder:skald({ "show", id, "--all" }).out)
  end)

  it("shows runs as they change, to `runs --follow`", function()
    p:serve()
    local follower = p.folder:spawn { "runs", "--follow", "--status=compensated", "--format=jsonl" }
    follower:await_output "following"
    p.mock:on("/z", 200, 400)
    run()
    local id = run().id
    follower:await_output "}\n"
    assert.equal(id, json.decode(follower:stop("sigint").out).id)
  end)

  it("exports a stretch of time whole, as CSV that another program reads", function()
    p:serve()
    run { n = 0 }
    process.sleep(5)
    local first = run({ n = 1, note = 'a,"b"' }, { ["Idempotency-Key"] = "=1+1" })
    for _ = 1, 60 do
      run()
    end
    local csv = p.folder:skald({ "runs", "--since", first.created_at, "--format=csv" }).out
    p.folder:write("runs.csv", csv)
    p.folder:sql("read.db", ".import --csv runs.csv runs")
    assert.equal("61", p.folder:sql("read.db", "select count(*) from runs"))
    assert.equal(
      [['=1+1|a,"b"|1]],
      p.folder:sql(
        "read.db",
        "select key, input ->> 'note', labels ->> 'n' from runs where key <> ''"
      )
    )
    assert.equal(first.id, p.folder:json({ "runs", "--label", "n=1" }).runs[1].id)
  end)

  it("refuses a client token that would limit nothing", function()
    local refused = p.folder:skald { "serve", "sagas", env = { SKALD_CLIENT_TOKEN = "c" } }
    assert.equal(2, refused.status)
    assert.matches("unless SKALD_TOKEN is set", refused.err)
  end)
end)

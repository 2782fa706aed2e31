-- What earlier releases have stored. A fixture is never written anew; a new format adds one.

local http = require "spec.support.http"
local postgres = require "spec.support.postgres"
local process = require "spec.support.process"

local STATUSES = {
  completed = "completed",
  compensated = "compensated",
  stuck = "stuck",
  running = "running",
  compensating = "compensating",
  queued = "waiting",
  waiting = "waiting",
  deferred = "waiting",
  held = "waiting",
  parent = "waiting",
}

local LOADERS = {
  ["format-2.sql"] = function(folder, path) folder:sql("skald.db", ".read " .. path) end,
  ["postgres-format-1.sql"] = function(folder, path)
    folder.database = postgres.cluster().url
    assert.equal(
      0,
      process.run("psql", { "-Xq1", "-v", "ON_ERROR_STOP=1", "-f", path, folder.database }).status
    )
  end,
}

describe("a stored database", function()
  after_each(process.clean_up)

  for name, load in pairs(LOADERS) do
    it(name .. " opens whole, and all its runs are finished", function()
      local path, mock = process.ROOT .. "/spec/fixtures/" .. name, http.mock()
      local key, callback = process.run("head", { "-3", path }).out:match 'key (%b"").*/v1/(%S+)'
      local conf = 'lease = "1s"; services = { api = URL, paused = URL, ledger = URL .. "/notice" }'
      local folder =
        process.folder { ["empty/skald.conf"] = ("local URL = %q; %s"):format(mock.url, conf) }
      load(folder, path)
      local runs, statuses = {}, {}
      for _, run in ipairs(folder:json({ "runs" }).runs) do
        local known = STATUSES[run.key] and run.key or "child"
        runs[known], statuses[known] = run, STATUSES[run.key] and run.status or nil
      end
      assert.same(STATUSES, statuses)
      assert.same(
        { { card = "***" }, { n = 9007199254740993 } },
        { runs.completed.input, runs.completed.output }
      )
      assert.equal(runs.held.id, folder:json({ "runs", "--label=n=held" }).runs[1].id)

      local port = folder:listen({ "serve", "empty" }).port
      for target, body in pairs {
        ["runs/" .. runs.stuck.id .. "/retry"] = {},
        ["runs/" .. runs.waiting.id .. "/signals/w"] = {},
        ["runs/" .. runs.child.id .. "/signals/w"] = {},
        ["runs/" .. runs.completed.id .. "/compensate"] = {},
        ["services/paused/resume"] = {},
        [callback] = { ok = true },
      } do
        assert.equal(200, http.request(port, "POST", "/v1/" .. target, body).status, target)
      end
      for known, run in pairs(runs) do
        local goes_back = known:find "^comp" or known == "stuck"
        assert.equal(
          goes_back and "compensated" or "completed",
          http.get(port, "/v1/runs/" .. run.id .. "?wait=60s").json.status,
          known
        )
      end
      assert.truthy(mock:calls_to("/hang")[1].key == key or mock:calls_to("/hang")[2].key == key)
      assert.equal(runs.completed.id, mock:await_call("/notice").json.id)
    end)
  end
end)

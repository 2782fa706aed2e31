-- Three nodes on PostgreSQL, under load and a seeded series of disasters.

local http = require "spec.support.http"
local payments = require "spec.support.payments"
local postgres = require "spec.support.postgres"
local process = require "spec.support.process"
local uv = require "luv"

local DISASTERS = { "kill", "freeze", "restart_postgres", "terminate", "cut_connections" }

describe("three nodes", function()
  after_each(process.clean_up)

  for seed = 1, tonumber(os.getenv "FAILOVER_SEEDS") or 1 do
    it("end every acknowledged run, and balance the books, with seed " .. seed, function()
      math.randomseed(seed)
      local cluster, folder = postgres.cluster(), process.folder()
      local flags, nodes, ports = payments.host_participants(folder), {}, {}
      local load = { payments = {}, callers = {}, bears_503 = true }
      os.execute(
        ("mkdir %s/sagas; cp -r %s/payment.lua %s/lib %s/sagas"):format(
          folder.path,
          payments.SAGAS,
          payments.SAGAS,
          folder.path
        )
      )
      folder:write("sagas/skald.conf", 'lease = "1s"')

      local function serve(i)
        nodes[i] = folder:listen { "serve", "sagas", "--db", cluster.url, table.unpack(flags) }
        ports[i] = nodes[i].port
        local node = nodes[i]
        process.defer(function() node:signal "sigcont" end)
      end
      local function pay_until(condition)
        process.await(function()
          payments.keep_paying(load, ports, true)
          return condition()
        end)
      end
      local function pay_some()
        local enough = #load.payments + math.random(30, 90)
        pay_until(function() return #load.payments >= enough end)
      end

      local strike = {}
      function strike.kill(i)
        nodes[i]:stop "sigkill"
        serve(i)
      end
      function strike.terminate(i)
        assert.equal(0, nodes[i]:stop().status)
        serve(i)
      end
      function strike.freeze(i)
        local thaws_at = uv.hrtime() + math.random(500, 2500) * 1e6
        nodes[i]:signal "sigstop"
        pay_until(function() return uv.hrtime() > thaws_at end)
        nodes[i]:signal "sigcont"
      end
      function strike.restart_postgres()
        cluster:crash()
        cluster:start()
      end
      function strike.cut_connections()
        postgres.sql(
          cluster.url,
          "select pg_terminate_backend(pid) from pg_stat_activity where application_name ~ '^skald'"
        )
      end

      for i = 1, 3 do
        serve(i)
      end
      for round = 1, 12 do
        pay_some()
        strike[DISASTERS[round] or DISASTERS[math.random(#DISASTERS)]](math.random(3))
      end
      process.await(function() return payments.keep_paying(load, ports, false) end)
      process.await(
        function()
          return postgres.sql(cluster.url, "select count(*) from runs where finished_at is null")
            == "0"
        end,
        "the runs to end, with nobody asking for them"
      )

      local cents, completed, repeated = 0, 0, 0
      for _, payment in ipairs(load.payments) do
        local run = http.get(ports[1], "/v1/runs/" .. payment.id).json
        assert.same(
          { payment.order_id, true },
          { run.key, run.status == "compensated" or payment.customer ~= "bob" }
        )
        if run.status == "completed" then
          cents, completed = cents + payment.amount, completed + 1
        end
        for _, step in ipairs(run.steps) do
          repeated = repeated + step.attempts - 1
        end
      end
      assert.is_true(repeated > 0, "no disaster fell inside a step")
      assert.is_true(completed > #load.payments / 2)
      assert.same(payments.balanced(cents, completed), payments.books(folder))
      local counts = ("%d\n%d"):format(#load.payments - completed, completed)
      assert.equal(
        counts,
        postgres.sql(cluster.url, "select count(*) from runs group by status order by status")
      )
      assert.equal(
        counts,
        postgres.sql(
          cluster.url,
          "select sum(count) from tallies group by status having sum(count) <> 0 order by status"
        )
      )
    end)
  end
end)

-- The payment example, with its real participants.

local http = require "spec.support.http"
local json = require "skald.json"
local payments = require "spec.support.payments"
local process = require "spec.support.process"

local SAGAS, books, balanced = payments.SAGAS, payments.books, payments.balanced

describe("the payment example", function()
  after_each(process.clean_up)

  it("moves the money, or leaves it as it was wherever it fails", function()
    local folder = process.folder()
    local function pay(customer, merchant, amount, order)
      local input = ('{"order_id":"%s","customer":"%s","merchant":"%s","amount":%d}'):format(
        order or "订单/1",
        customer,
        merchant,
        amount
      )
      return (folder:json { "run", SAGAS .. "/payment.lua", "--input", input })
    end
    assert.equal("bad_amount", pay("alice", "bookshop", -5).failure.code)
    assert.equal("over_limit", pay("bob", "bookshop", 9999999).failure.code)
    assert.equal("insufficient_funds", pay("bob", "bookshop", 501).failure.code)
    assert.equal("unknown_merchant", pay("alice", "nobody", 1999).failure.code)
    assert.equal("compensated", pay("alice", "nobody", 1999, "..").status)
    assert.same(balanced(0, 0), books(folder))
    assert.same({ order = "订单/1", txn = "txn-3" }, pay("李雷", "茶馆", 1999).output)
    assert.equal("duplicate_order", pay("alice", "bookshop", 5).failure.code)
    assert.same(balanced(1999, 1), books(folder))
  end)

  for seed, apart in ipairs { false, true } do
    it(
      "balances to the cent through SIGKILLs under load, with participants "
        .. (apart and "apart" or "inside"),
      function()
        math.randomseed(seed)
        local folder, load = process.folder(), { payments = {}, callers = {} }
        local flags = apart and payments.host_participants(folder) or {}
        -- On a slow machine, a run that meets kill after kill would pass its deadline.
        process.run("cp", { "-r", SAGAS, folder.path })
        local patient = folder:read("sagas/payment.lua"):gsub('deadline = "30s"', 'deadline = "1h"')
        folder:write("sagas/payment.lua", patient)
        local function serve() return folder:listen { "serve", "sagas", table.unpack(flags) } end

        for _ = 1, 12 do
          local server, kill_at = serve(), #load.payments + math.random(10, 70)
          process.await(
            function()
              return payments.keep_paying(load, { server.port }, true) or #load.payments >= kill_at
            end
          )
          process.sleep(math.random(0, 8))
          server:stop "sigkill"
        end
        local server = serve()
        process.await(function() return payments.keep_paying(load, { server.port }, false) end)
        -- Lists do not drive runs, so this shows that recovery alone finishes them.
        process.await(
          function()
            return not http.get(server.port, "/v1/runs?status=running").json.runs[1]
              and not http.get(server.port, "/v1/runs?status=compensating").json.runs[1]
          end
        )

        local cents, completed, repeated = 0, 0, 0
        for _, payment in ipairs(load.payments) do
          local run = http.get(server.port, "/v1/runs/" .. payment.id).json
          local declined = payment.customer == "bob"
          assert.equal(
            declined and "compensated" or "completed",
            run.status,
            json.encode(run.failure)
          )
          cents, completed =
            cents + (declined and 0 or payment.amount), completed + (declined and 0 or 1)
          for _, step in ipairs(run.steps) do
            repeated = repeated + step.attempts - 1
          end
        end
        process.await(
          function() return books(folder).notices == completed end,
          "the detached notices"
        )
        server:stop()
        assert.is_true(repeated > 0, "no kill fell inside a step")
        assert.equal(#load.payments, tonumber(folder:sql("skald.db", "select count(*) from runs")))
        assert.same(balanced(cents, completed), books(folder))
      end
    )
  end

  it("is shown by the demo", function()
    local demo = process.run("bash", { SAGAS .. "/demo.sh", process.SKALD })
    assert.equal(0, demo.status, demo.out .. demo.err)
    assert.matches("completed in.*compensated in.*unknown +charge.*completed in", demo.out)
    assert.matches("alice +999,?930%.01.*bookshop +69%.99", demo.out)
  end)
end)

-- The payment example, with its real participants.

local http = require "spec.support.http"
local process = require "spec.support.process"

local SAGAS = process.ROOT .. "/sagas"
local OPENING_CENTS = 100000000 + 500 + 100000

local function books(folder)
  local function sum(name, query)
    return tonumber(folder:sql("skald.db-participants/" .. name .. ".db", query))
  end
  return {
    ordered = sum("orders", "select total(amount) from orders where status = 'placed'"),
    frozen = sum("risk", "select sum(frozen) from customer"),
    charged = OPENING_CENTS - sum("channel", "select sum(balance) from account"),
    credited = sum("ledger", "select sum(balance) from merchant"),
    notices = sum("merchants", "select count(*) from notice"),
  }
end

local function balanced(cents, payments)
  return { ordered = cents, frozen = cents, charged = cents, credited = cents, notices = payments }
end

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

  -- Each caller repeats its request, with its key, until it is acknowledged.
  local function keep_paying(load, port, new_orders)
    for caller = 1, 24 do
      local payment = load.callers[caller]
      if payment and payment.reply.done and payment.reply.status then
        assert(payment.reply.status < 300, payment.reply.body)
        payment.id, payment = payment.reply.json.id, nil
      end
      if not payment and new_orders then
        local number = #load.payments + 1
        payment = {
          order_id = "o" .. number,
          customer = number % 3 == 0 and "bob" or "alice",
          amount = math.random(501, 9999),
        }
        load.payments[number] = payment
      end
      if payment and (not payment.reply or payment.reply.done) then
        local input = {
          order_id = payment.order_id,
          customer = payment.customer,
          merchant = "bookshop",
          amount = payment.amount,
        }
        local target = "/v1/sagas/payment/runs" .. (caller % 8 == 0 and "?wait=1ms" or "?wait=60s")
        payment.reply =
          http.send(port, "POST", target, input, { ["Idempotency-Key"] = payment.order_id })
      end
      load.callers[caller] = payment
    end
    return next(load.callers) == nil
  end

  for seed, apart in ipairs { false, true } do
    it(
      "balances to the cent through SIGKILLs under load, with participants "
        .. (apart and "apart" or "inside"),
      function()
        math.randomseed(seed)
        local folder, load, flags = process.folder(), { payments = {}, callers = {} }, {}
        if apart then
          local hosted = folder:listen { "participants", SAGAS .. "/participants" }
          for _, name in ipairs { "orders", "risk", "channel", "ledger", "merchants" } do
            flags[#flags + 1] = ("--service=%s=%s/%s"):format(name, hosted.url, name)
          end
        end
        local function serve() return folder:listen { "serve", SAGAS, table.unpack(flags) } end

        for _ = 1, 12 do
          local server, kill_at = serve(), #load.payments + math.random(10, 70)
          process.await(
            function() return keep_paying(load, server.port, true) or #load.payments >= kill_at end
          )
          process.sleep(math.random(0, 8))
          server:stop "sigkill"
        end
        local server = serve()
        process.await(function() return keep_paying(load, server.port, false) end)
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
          assert.equal(declined and "compensated" or "completed", run.status)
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

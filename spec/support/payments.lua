-- A load of payments on the example saga, and its participants' books.

local http = require "spec.support.http"
local process = require "spec.support.process"

local payments = { SAGAS = process.ROOT .. "/sagas" }

local OPENING_CENTS = 100000000 + 500 + 100000

function payments.books(folder)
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

function payments.balanced(cents, count)
  return { ordered = cents, frozen = cents, charged = cents, credited = cents, notices = count }
end

-- Hosts them in a process of their own, and gives the flags that lead there.
function payments.host_participants(folder)
  local hosted, flags = folder:listen { "participants", payments.SAGAS .. "/participants" }, {}
  for _, name in ipairs { "orders", "risk", "channel", "ledger", "merchants" } do
    flags[#flags + 1] = ("--service=%s=%s/%s"):format(name, hosted.url, name)
  end
  return flags
end

-- Each caller repeats its request, with its key, until it is acknowledged.
function payments.keep_paying(load, ports, new_orders)
  for caller = 1, 24 do
    local payment = load.callers[caller]
    if
      payment
      and payment.reply.status
      and not (load.bears_503 and payment.reply.status == 503)
    then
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
      payment.reply = http.send(
        ports[math.random(#ports)],
        "POST",
        target,
        input,
        { ["Idempotency-Key"] = payment.order_id }
      )
    end
    load.callers[caller] = payment
  end
  return next(load.callers) == nil
end

return payments

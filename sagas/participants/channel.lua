-- The payment channels, which hold the customers' money: cards, a phone app that answers later, and
-- bank transfers. Bob has too little for most things.
-- Idempotent by request id: the barrier answers a repeated key with the stored reply.

local argument = require "argument"
local saga = require "saga"

---@param channel string
---@return fun(request: table, db: Database): table
local function charging(channel)
  return function(request, db)
    local charge = argument(request)
    local debited = db:run(
      "update account set balance = balance - ?1 where id = ?2 and balance >= ?1",
      charge.amount,
      charge.customer
    )
    if debited == 0 then
      saga.reject("insufficient_funds", charge.customer .. " cannot pay that much")
    end
    return db:row(
      "insert into charge (order_id, account, amount, channel) values (?, ?, ?, ?) returning 'txn-' || txn as txn",
      charge.order,
      charge.customer,
      charge.amount,
      channel
    )
  end
end

---@param request table
---@param db Database
local function refund(request, db)
  local charge = db:row(
    "update charge set refunded = 1 where order_id = ? and not refunded returning account, amount",
    argument(request).order
  )
  if not charge then return end
  db:run("update account set balance = balance + ? where id = ?", charge.amount, charge.account)
end

return saga.participant "channel" {
  schema = {
    [[
    create table account (id text primary key, balance integer not null check (balance >= 0));
    create table charge (
      txn integer primary key, order_id text not null, account text not null references account,
      amount integer not null, refunded integer not null default 0);
    create unique index one_standing_charge on charge (order_id) where not refunded;
    insert into account values ('alice', 100000000), ('bob', 500), ('李雷', 100000);
  ]],
    "alter table charge add column channel text not null default 'card';",
  },
  state = function(db) return db:rows "select * from account order by id" end,
  undoes = {
    ["POST /refunds"] = "POST /charges",
    ["POST /app/refunds"] = "POST /app/charges",
    ["POST /transfer/refunds"] = "POST /transfer/charges",
  },
  deferred = { ["POST /app/charges"] = "200ms" },

  ["POST /charges"] = charging "card",
  ["POST /app/charges"] = charging "app",
  ["POST /transfer/charges"] = charging "transfer",
  ["POST /refunds"] = refund,
  ["POST /app/refunds"] = refund,
  ["POST /transfer/refunds"] = refund,

  ["GET /charges"] = function(request, db)
    return db:rows(
      "select 'txn-' || txn as txn from charge where order_id = ? and not refunded",
      request.query.order
    )
  end,
}

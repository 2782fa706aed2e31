-- The merchants' ledger. Entries are never changed: a reversal is a second entry.

local argument = require "argument"
local saga = require "saga"

return saga.participant "ledger" {
  schema = [[
    create table merchant (id text primary key, balance integer not null);
    create table entry (order_id text not null, merchant text not null references merchant, amount integer not null);
    create index entry_by_order on entry (order_id);
    insert into merchant values ('bookshop', 0), ('茶馆', 0);
  ]],
  state = function(db) return db:rows "select * from merchant order by id" end,
  undoes = { ["POST /reversals"] = "POST /credits" },

  ["POST /credits"] = function(request, db)
    local credit = argument(request)
    local credited = db:run(
      "update merchant set balance = balance + ? where id = ?",
      credit.amount,
      credit.merchant
    )
    if credited == 0 then
      saga.reject("unknown_merchant", "there is no merchant " .. credit.merchant)
    end
    db:run("insert into entry values (?, ?, ?)", credit.order, credit.merchant, credit.amount)
  end,

  ["POST /reversals"] = function(request, db)
    local order = argument(request).order
    local standing =
      "select merchant, sum(amount) as net from entry where order_id = ? group by merchant having net <> 0"
    for _, credit in ipairs(db:rows(standing, order)) do
      db:run("insert into entry values (?, ?, ?)", order, credit.merchant, -credit.net)
      db:run("update merchant set balance = balance - ? where id = ?", credit.net, credit.merchant)
    end
  end,
}

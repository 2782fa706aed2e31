-- A model of the bank, which declines large amounts.

local saga = require "saga"

return saga.participant "bank" {
  schema = "create table charge (order_id text not null, amount integer not null)",
  state = function(db) return db:rows "select * from charge order by order_id" end,
  undoes = { ["POST /refunds"] = "POST /charges" },

  ["POST /charges"] = function(request, db)
    if request.body.amount > 10000 then saga.reject("declined", "that is over the card's limit") end
    db:run("insert into charge values (?, ?)", request.body.order, request.body.amount)
    return { txn = "T-" .. request.body.order }
  end,

  ["POST /refunds"] = function(request, db)
    db:run("delete from charge where order_id = ?", request.body.order)
  end,
}

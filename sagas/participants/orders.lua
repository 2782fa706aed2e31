-- The shop's orders. An order id can be used again once its order is cancelled.

local argument = require "argument"
local saga = require "saga"

return saga.participant "orders" {
  schema = [[
    create table orders (
      id text not null, customer text not null, amount integer not null, note text,
      status text not null default 'placed');
    create unique index one_standing_order on orders (id) where status = 'placed';
  ]],
  state = function(db)
    return db:rows "select id, customer, amount from orders where status = 'placed' order by id"
  end,
  undoes = { ["POST /cancellations"] = "POST /orders" },

  ["POST /orders"] = function(request, db)
    local order = argument(request)
    if order.amount <= 0 then saga.reject("bad_amount", "the amount must be above 0") end
    local added = db:run(
      "insert into orders (id, customer, amount, note) values (?, ?, ?, ?) on conflict do nothing",
      order.order_id,
      order.customer,
      order.amount,
      order.note
    )
    if added == 0 then
      saga.reject("duplicate_order", "order " .. order.order_id .. " exists already")
    end
    return { id = order.order_id }
  end,

  ["POST /cancellations"] = function(request, db)
    db:run(
      "update orders set status = 'cancelled' where id = ? and status = 'placed'",
      argument(request).order
    )
  end,
}

-- Risk control: each customer has a limit, and each payment freezes a part of it.

local argument = require "argument"
local saga = require "saga"

return saga.participant "risk" {
  schema = [[
    create table customer (id text primary key, available integer not null, frozen integer not null);
    create table hold (order_id text primary key, customer text not null, amount integer not null);
    insert into customer values ('alice', 500000000, 0), ('bob', 500000, 0), ('李雷', 500000, 0);
  ]],
  state = function(db) return db:rows "select * from customer order by id" end,
  undoes = { ["POST /releases"] = "POST /holds" },

  ["POST /holds"] = function(request, db)
    local hold = argument(request)
    local customer = db:row("select available from customer where id = ?", hold.customer)
    if not customer then
      saga.reject("unknown_customer", "there is no customer " .. hold.customer)
    end
    if customer.available < hold.amount then
      saga.reject("over_limit", "the payment is over the risk limit")
    end
    db:run(
      "update customer set available = available - ?1, frozen = frozen + ?1 where id = ?2",
      hold.amount,
      hold.customer
    )
    db:run("insert into hold values (?, ?, ?)", hold.order, hold.customer, hold.amount)
  end,

  ["POST /releases"] = function(request, db)
    local hold = db:row("delete from hold where order_id = ? returning *", argument(request).order)
    if not hold then return end
    db:run(
      "update customer set available = available + ?1, frozen = frozen - ?1 where id = ?2",
      hold.amount,
      hold.customer
    )
  end,
}

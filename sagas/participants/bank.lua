-- A lender. A loan takes its amount out of the funds as soon as it is applied for.

local saga = require "saga"

return saga.participant "bank" {
  schema = [[
    create table funds (available integer not null);
    create table loan (
      id text primary key, customer text not null, amount integer not null,
      paid_out integer not null default false, reminders integer not null default 0);
    insert into funds values (10000000);
  ]],
  state = function(db)
    return {
      funds = db:row "select * from funds",
      loans = db:rows "select customer, amount, paid_out from loan order by id",
    }
  end,
  undoes = { ["POST /withdrawals"] = "POST /loans" },

  ["POST /loans"] = function(request, db)
    local loan = request.body
    if
      db:run(
        "update funds set available = available - ?1 where available >= ?1 and ?1 > 0",
        loan.amount
      ) == 0
    then
      saga.reject("no_funds", "the bank cannot lend that")
    end
    db:run(
      "insert into loan (id, customer, amount) values (?, ?, ?)",
      loan.id,
      loan.customer,
      loan.amount
    )
  end,

  ["POST /withdrawals"] = function(request, db)
    db:run("delete from loan where id = ?", request.body.id)
    db:run("update funds set available = available + ?", request.body.amount)
  end,

  ["POST /reminders"] = function(request, db)
    db:run("update loan set reminders = reminders + 1 where id = ?", request.body.id)
  end,
  ["POST /payouts"] = function(request, db)
    db:run("update loan set paid_out = true where id = ?", request.body.id)
  end,
}

-- A model of the warehouse.

local saga = require "saga"

return saga.participant "stock" {
  schema = "create table reservation (order_id text not null, item text not null)",
  state = function(db) return db:rows "select * from reservation order by order_id" end,
  undoes = { ["POST /releases"] = "POST /reservations" },

  ["POST /reservations"] = function(request, db)
    db:run("insert into reservation values (?, ?)", request.body.order, request.body.item)
  end,

  ["POST /releases"] = function(request, db)
    db:run("delete from reservation where order_id = ?", request.body.order)
  end,
}

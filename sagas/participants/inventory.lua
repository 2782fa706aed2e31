-- A warehouse that works from a queue: it answers 202 at once, and says later how it went.

local saga = require "saga"

return saga.participant "inventory" {
  schema = [[
    create table stock (sku text primary key, count integer not null);
    insert into stock values ('tea', 100), ('teapot', 1);
  ]],
  state = function(db) return db:rows "select * from stock order by sku" end,
  undoes = { ["POST /returns"] = "POST /picks" },
  deferred = { ["POST /picks"] = "300ms", ["POST /returns"] = "300ms" },

  ["POST /picks"] = function(request, db)
    local pick = request.body
    local stock = db:row(
      "update stock set count = count - ?1 where sku = ?2 and count >= ?1 and ?1 > 0 returning count as remaining",
      pick.count,
      pick.sku
    )
    return stock or saga.reject("out_of_stock", "there is not that much " .. pick.sku)
  end,

  ["POST /returns"] = function(request, db)
    db:run("update stock set count = count + ? where sku = ?", request.body.count, request.body.sku)
  end,
}

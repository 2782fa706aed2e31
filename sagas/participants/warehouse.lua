-- A warehouse that answers at once. It also hosts an activity for routing slips, under /take.

local saga = require "saga"

---@param db Database
---@param line { sku: string, count: integer }
---@return table
local function reserve(db, line)
  return db:row(
    "update stock set count = count - ?1 where sku = ?2 and count >= ?1 and ?1 > 0 returning grams * ?1 as grams",
    line.count,
    line.sku
  ) or saga.reject("out_of_stock", "there is not that much " .. line.sku)
end

---@param db Database
---@param line { sku: string, count: integer }
local function release(db, line)
  db:run("update stock set count = count + ? where sku = ?", line.count, line.sku)
end

return saga.participant "warehouse" {
  schema = [[
    create table stock (sku text primary key, count integer not null, grams integer not null);
    insert into stock values ('tea', 100000, 100), ('cup', 200, 250), ('teapot', 5, 900), ('samovar', 10, 12000);
  ]],
  state = function(db) return db:rows "select sku, count from stock order by sku" end,
  undoes = { ["POST /releases"] = "POST /reservations", ["POST /take/undo"] = "POST /take" },

  ["POST /reservations"] = function(request, db) return reserve(db, request.body) end,
  ["POST /releases"] = function(request, db) release(db, request.body) end,

  ["POST /take"] = function(request, db)
    local wanted = request.body.arguments
    return { log = { sku = wanted.sku, count = wanted.count }, variables = reserve(db, wanted) }
  end,
  -- The log is null if the reply above was lost, so this goes by the arguments.
  ["POST /take/undo"] = function(request, db) release(db, request.body.arguments) end,
}

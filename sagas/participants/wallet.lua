-- Prepaid wallets, charged by try, confirm and cancel: money is frozen first and taken later.

local saga = require "saga"

---@param db Database
---@param id string
---@param returned boolean whether the money goes back to the balance
local function thaw(db, id, returned)
  local freeze = db:row("delete from freeze where id = ? returning owner, amount", id)
  if not freeze then return end
  db:run(
    "update wallet set frozen = frozen - ?, balance = balance + ? where owner = ?",
    freeze.amount,
    returned and freeze.amount or 0,
    freeze.owner
  )
end

return saga.participant "wallet" {
  schema = [[
    create table wallet (owner text primary key, balance integer not null, frozen integer not null);
    create table freeze (id text primary key, owner text not null, amount integer not null check (amount > 0));
    insert into wallet values ('alice', 50000, 0), ('bob', 500, 0);
  ]],
  state = function(db) return db:rows "select * from wallet order by owner" end,
  undoes = { ["POST /freezes/{id}/cancel"] = "POST /freezes" },

  ["POST /freezes"] = function(request, db)
    local freeze = request.body
    local frozen = db:run(
      "update wallet set balance = balance - ?1, frozen = frozen + ?1 where owner = ?2 and balance >= ?1 and ?1 > 0",
      freeze.amount,
      freeze.owner
    )
    if frozen == 0 then saga.reject("insufficient_funds", freeze.owner .. " cannot pay that") end
    db:run("insert into freeze values (?, ?, ?)", freeze.id, freeze.owner, freeze.amount)
  end,

  ["POST /freezes/{id}/confirm"] = function(request, db) thaw(db, request.path.id, false) end,
  ["POST /freezes/{id}/cancel"] = function(request, db) thaw(db, request.path.id, true) end,
}
